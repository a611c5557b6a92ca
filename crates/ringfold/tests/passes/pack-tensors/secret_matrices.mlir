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
// func.return 1, logical.linear_transform 1, logical.multiply.encrypted_encrypted 1, logical.roll.encrypted 31, tiles.combine 1
// tiles.combine_products 1, tiles.diagonals 1
// plan: rotations 62, products 1, plaintext products 32, rescales 4, levels 3, bootstraps 0, rotation keys 2, N 2^13, proved
