// A slice that is a result leaves its elements where they are.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s16, !s16) -> !s
  %y = "ringfold_tensor.slice"(%s) {axis = 0, start = 4, stop = 12} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(1.0) loops=<1 items> source=16=16:1 period=16 target=8=8:1 period=16 offset=4 : [1, 16]
// %3 = logical.linear_transform(%1, %2) steps=[0]
// func.return(%3)
// plan: rotations 0, products 1, plaintext products 1, rescales 2, levels 2, bootstraps 0, rotation keys 0, N 2^12, proved
