// A model whose time goes into key switches is left unfused, and so keeps one Program.
// range: -1 1
!s = !fhelium_semantic.secret<{shape = [64]}>
!w = !fhelium_semantic.public<{shape = [64, 64]}>
func.func @main(%x: !s, %y: !s, %z: !s) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !w
  %a = "fhelium_semantic.add"(%x, %y) : (!s, !s) -> !s
  %b = "fhelium_semantic.subtract"(%a, %z) : (!s, !s) -> !s
  %c = "fhelium_semantic.add"(%b, %y) : (!s, !s) -> !s
  %d = "fhelium_semantic.multiply"(%c, %c) : (!s, !s) -> !s
  %e = "ringfold_tensor.linear"(%d, %w) : (!s, !w) -> !s
  return %e : !s
}
// expected:
// %1 = ckks.multiply_integer_scalar(%0) scalar=2 : depth 0
// %3 = ckks.add(%2, %1) : depth 0
// %5 = ckks.subtract(%3, %4) : depth 0
// %6 = ckks.multiply(%5, %5) : depth 0
// %7 = tiles.diagonals(@w) loops=<1 items> source=64=64:1 period=64 target=64=64:1 period=64 : [64, 64]
// %8 = ckks.relinearize(%6, @relinearization-key) : depth 0
// %9 = ckks.rescale(%8) : depth 1
// %10 = ckks.linear_transform(%9, %7, @rotation-key:1, @rotation-key:2, @rotation-key:3, @rotation-key:4, @rotation-key:5, @rotation-key:6, @rotation-key:7, @rotation-key:8) steps=<64 items> baby_count=8 chained=true : depth 1
// %11 = ckks.rescale(%10) : depth 2
// func.return(%11)
// plan: rotations 14, products 1, plaintext products 64, rescales 2, levels 2, bootstraps 0, rotation keys 8, N 2^13, proved
