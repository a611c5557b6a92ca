// A product of two thin matrices stays apart, since it would be larger than its factors.
// range: -1 1
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!p2x64 = !fhelium_semantic.public<{shape = [2, 64]}>
!p64x2 = !fhelium_semantic.public<{shape = [64, 2]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s64) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p2x64
  %v = "fhelium.material.ref"() {symbol = "v"} : () -> !p64x2
  %a = "ringfold_tensor.linear"(%x, %w) : (!s64, !p2x64) -> !s
  %b = "ringfold_tensor.linear"(%a, %v) : (!s, !p64x2) -> !s
  return %b : !s
}
// expected:
// %1 = tensor.linear_nest(%0, @w) loops=<1 items> shape=[2] : [2]
// %2 = tensor.linear_nest(%1, @v) loops=<1 items> shape=[64] : [64]
// func.return(%2)
// plan: rotations 10, products 0, plaintext products 3, rescales 2, levels 2, bootstraps 0, rotation keys 4, N 2^13, proved
