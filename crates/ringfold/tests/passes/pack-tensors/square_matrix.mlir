// Halevi-Shoup diagonals, by baby and giant steps.
// range: -1 1
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!s = !fhelium_semantic.secret<{}>
!p64x64 = !fhelium_semantic.public<{shape = [64, 64]}>
func.func @main(%x: !s64) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s64, !s64) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p64x64
  %y = "ringfold_tensor.linear"(%s, %w) : (!s, !p64x64) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(@w) loops=<1 items> source=64=64:1 period=64 target=64=64:1 period=64 : [64, 64]
// %3 = logical.linear_transform(%1, %2) steps=<64 items> : [64]
// func.return(%3)
// plan: rotations 14, products 1, plaintext products 64, rescales 2, levels 2, bootstraps 0, rotation keys 8, N 2^13, proved
