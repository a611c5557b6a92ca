// The bounds do not prove that -100 hides a score, so the guard on the exponential checks it.
// examples: -3 3
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!p4x16 = !fhelium_semantic.public<{shape = [4, 16]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %w = "fhelium.material.ref"() {symbol = "weight"} : () -> !p4x16
  %mask = "fhelium.constant"() {fhelium.literal = "[0, 0, 0, -100]"} : () -> !p
  %l = "ringfold_tensor.linear"(%x, %w) : (!s16, !p4x16) -> !s
  %square = "fhelium_semantic.multiply"(%l, %l) : (!s, !s) -> !s
  %z = "fhelium_semantic.add"(%square, %mask) : (!s, !p) -> !s
  %y = "ringfold_tensor.softmax"(%z) : (!s) -> !s
  return %y : !s
}
// expected:
// func.return 1, semantic.multiply 8, semantic.subtract 1, tensor.exp 1, tensor.linear 1
// tensor.reciprocal 2, tensor.sum 3
// plan: rotations 15, products 38, plaintext products 8, rescales 56, levels 21, bootstraps 0, rotation keys 3, N 2^15, measured
