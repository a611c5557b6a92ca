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
// %1 = tensor.take(%0, @constant) axis=1 : [1, 2, 4]
// %2 = tensor.take(%0, @constant) axis=1 : [1, 2, 4]
// %3 = semantic.subtract(%1, %2) : [1, 2, 4]
// %4 = tensor.relu(%3) : [1, 2, 4]
// %5 = semantic.add(%2, %4) : [1, 2, 4]
// %6 = tensor.take(%5, @constant) axis=2 : [1, 2, 2]
// %7 = tensor.take(%5, @constant) axis=2 : [1, 2, 2]
// %8 = semantic.subtract(%6, %7) : [1, 2, 2]
// %9 = tensor.relu(%8) : [1, 2, 2]
// %10 = semantic.add(%7, %9) : [1, 2, 2]
// func.return(%10)
// plan: rotations 2, products 24, plaintext products 3, rescales 36, levels 14, bootstraps 0, rotation keys 2, N 2^15, measured
