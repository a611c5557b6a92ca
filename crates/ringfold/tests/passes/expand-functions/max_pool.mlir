// A 2 x 2 pool is two rounds of maxima.
// examples: -1 1
// tolerance: 0.1
!s1x4x4 = !fhelium_semantic.secret<{shape = [1, 4, 4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s1x4x4) -> !s {
  %y = "ringfold_tensor.max_pool"(%x) {kernel = [2, 2]} : (!s1x4x4) -> !s
  return %y : !s
}
// expected:
// func.return 1, semantic.add 2, semantic.subtract 2, tensor.permute 2, tensor.relu 2
// tensor.reshape 2, tensor.slice 4, tensor.take 2
// plan: rotations 2, products 25, plaintext products 3, rescales 37, levels 14, bootstraps 0, rotation keys 2, N 2^15, measured
