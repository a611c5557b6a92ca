// A row that is hidden whole gives NaN, which is refused.
// examples: -1 1
!s2x4 = !fhelium_semantic.secret<{shape = [2, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[[0], [1]]"} : () -> !p
  %low = "fhelium.constant"() {fhelium.literal = "-Infinity"} : () -> !p
  %m = "ringfold_tensor.where"(%seen, %x, %low) : (!p, !s2x4, !p) -> !s
  %y = "ringfold_tensor.softmax"(%m) : (!s) -> !s
  return %y : !s
}
// expected:
// error: this is NaN for every input, since a mask of minus infinity hides a whole row of a softmax
