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
// %1 = tensor.gather(%0, @constant) : [4, 1, 2, 2]
// %2 = tensor.slice(%1) axis=0 start=0 stop=2 : [2, 1, 2, 2]
// %3 = tensor.slice(%1) axis=0 start=2 stop=4 : [2, 1, 2, 2]
// %4 = semantic.subtract(%2, %3) : [2, 1, 2, 2]
// %5 = tensor.relu(%4) : [2, 1, 2, 2]
// %6 = semantic.add(%3, %5) : [2, 1, 2, 2]
// %7 = tensor.slice(%6) axis=0 start=0 stop=1 : [1, 1, 2, 2]
// %8 = tensor.slice(%6) axis=0 start=1 stop=2 : [1, 1, 2, 2]
// %9 = semantic.subtract(%7, %8) : [1, 1, 2, 2]
// %10 = tensor.relu(%9) : [1, 1, 2, 2]
// %11 = semantic.add(%8, %10) : [1, 1, 2, 2]
// %12 = tensor.reshape(%11) shape=[1, 2, 2] : [1, 2, 2]
// func.return(%12)
// plan: rotations 2, products 24, plaintext products 3, rescales 36, levels 14, bootstraps 0, rotation keys 2, N 2^14, measured
