// A measured interval is checked by squarings at the last levels.
// examples: -4 4
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!p8x64 = !fhelium_semantic.public<{shape = [8, 64]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s64) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8x64
  %a = "ringfold_tensor.linear"(%x, %w) : (!s64, !p8x64) -> !s
  %y = "ringfold_tensor.tanh"(%a) : (!s) -> !s
  return %y : !s
}
// expected:
// ckks.add 18, ckks.add_plaintext 1, ckks.add_scalar 7, ckks.linear_transform 1, ckks.multiply 14
// ckks.multiply_integer_scalar 9, ckks.multiply_scalar 14, ckks.prepare.add.message 1, ckks.rotate 9, ckks.subtract 3
// func.return 1, tiles.diagonals 1
// plan: rotations 9, products 14, plaintext products 1, rescales 20, levels 6, bootstraps 0, rotation keys 3, N 2^14, measured
