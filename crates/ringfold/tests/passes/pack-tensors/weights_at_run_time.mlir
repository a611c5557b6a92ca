// Weights that are an argument are gathered into diagonals.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8x8 = !fhelium_semantic.public<{shape = [8, 8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %w: !p8x8) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s8, !s8) -> !s
  %y = "ringfold_tensor.linear"(%s, %w) : (!s, !p8x8) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %3 = tiles.diagonals(%2) loops=<1 items> source=8=8:1 period=8 target=8=8:1 period=8 : [8, 8]
// %4 = logical.linear_transform(%1, %3) steps=[0, 1, 2, 3, 4, 5, 6, 7] : [8]
// func.return(%4)
// plan: rotations 4, products 1, plaintext products 8, rescales 2, levels 2, bootstraps 0, rotation keys 2, N 2^13, proved
