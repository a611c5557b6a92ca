// A choice whose sides do not meet is refused.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %zero = "fhelium.constant"() {fhelium.literal = "0"} : () -> !p
  %half = "fhelium.constant"() {fhelium.literal = "0.5"} : () -> !p
  %c = "ringfold_tensor.greater"(%x, %half) : (!s4, !p) -> !s
  %y = "ringfold_tensor.where"(%c, %x, %zero) : (!s, !s4, !p) -> !s
  return %y : !s
}
// expected:
// error: this compares secrets, and a jump cannot be computed under encryption
