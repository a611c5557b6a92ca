// A tall matrix takes as many diagonals as it has columns.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
!p64x4 = !fhelium_semantic.public<{shape = [64, 4]}>
func.func @main(%x: !s4) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s4, !s4) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p64x4
  %y = "ringfold_tensor.linear"(%s, %w) : (!s, !p64x4) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(@w) loops=<1 items> source=4=4:1 period=4 target=64=64:1 period=64 : [4, 64]
// %3 = logical.linear_transform(%1, %2) steps=[0, 1, 2, 3] : [64]
// func.return(%3)
// plan: rotations 3, products 1, plaintext products 4, rescales 2, levels 2, bootstraps 0, rotation keys 1, N 2^12, proved
