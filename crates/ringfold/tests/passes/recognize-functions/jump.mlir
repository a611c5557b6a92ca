// A choice whose sides do not meet stays a comparison.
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
// %1 = tensor.greater(%0, 5.000e-1)
// %2 = tensor.where(%1, %0, 0)
// func.return(%2)
// plan: rotations 0, products 43, plaintext products 0, rescales 62, levels 23, bootstraps 0, rotation keys 0, N 2^15, measured
