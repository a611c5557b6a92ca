// Minus infinity is selected before the scores are scaled.
// examples: -1 1
!s4x4 = !fhelium_semantic.secret<{shape = [4, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]"} : () -> !p
  %low = "fhelium.constant"() {fhelium.literal = "-Infinity"} : () -> !p
  %scale = "fhelium.constant"() {fhelium.literal = "0.9"} : () -> !p
  %m = "ringfold_tensor.where"(%seen, %x, %low) : (!p, !s4x4, !p) -> !s
  %z = "fhelium_semantic.multiply"(%m, %scale) : (!s, !p) -> !s
  %y = "ringfold_tensor.softmax"(%z) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.where(<16 items>, %0, 0.0) : [4, 4]
// %2 = semantic.multiply(%1, 9.000e-1) : [4, 4]
// %3 = tensor.softmax(%2, @constant) : [4, 4]
// func.return(%3)
// plan: rotations 6, products 16, plaintext products 7, rescales 26, levels 11, bootstraps 0, rotation keys 2, N 2^14, measured
