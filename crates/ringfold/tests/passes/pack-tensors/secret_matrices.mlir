// A product of two batches of secret matrices is planned with its transposition.
// range: -1 1
!x = !fhelium_semantic.secret<{shape = [4, 32, 32]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !x) -> !s {
  %q = "fhelium_semantic.multiply"(%x, %x) : (!x, !x) -> !s
  %k = "ringfold_tensor.permute"(%q) {axes = [0, 2, 1]} : (!s) -> !s
  %y = "ringfold_tensor.matmul"(%q, %k) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// func.return 1, logical.add.encrypted_encrypted 1, logical.linear_transform 4, logical.multiply.encrypted_encrypted 1, logical.roll.encrypted 1
// tiles.combine 3, tiles.combine_products 1, tiles.diagonals 4
// plan: rotations 94, products 1, plaintext products 81, rescales 6, levels 5, bootstraps 0, rotation keys 34, N 2^13, measured
