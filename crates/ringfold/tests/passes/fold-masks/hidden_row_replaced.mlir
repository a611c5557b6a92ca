// The NaN of such a row is replaced at no cost.
// examples: -1 1
!s2x4 = !fhelium_semantic.secret<{shape = [2, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[[0], [1]]"} : () -> !p
  %low = "fhelium.constant"() {fhelium.literal = "-Infinity"} : () -> !p
  %m = "ringfold_tensor.where"(%seen, %x, %low) : (!p, !s2x4, !p) -> !s
  %p = "ringfold_tensor.softmax"(%m) : (!s) -> !s
  %y = "ringfold_tensor.replace_nan"(%p) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.where([[0], [1]], %0, 0.0) : [2, 4]
// %2 = tensor.softmax(%1, @constant) : [2, 4]
// func.return(%2)
// plan: rotations 10, products 16, plaintext products 3, rescales 25, levels 10, bootstraps 0, rotation keys 4, N 2^14, measured
