// Two heads share one key head, and the mask is causal.
// examples: -1 1
// tolerance: 0.05
!s4x3x2 = !fhelium_semantic.secret<{shape = [4, 3, 2]}>
!s2x3x2 = !fhelium_semantic.secret<{shape = [2, 3, 2]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%q: !s4x3x2, %k: !s2x3x2, %v: !s2x3x2) -> !s {
  %y = "ringfold_tensor.attention"(%q, %k, %v) {causal = 0} : (!s4x3x2, !s2x3x2, !s2x3x2) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.permute(%0) axes=[0, 2, 1] : [2, 2, 3]
// %3 = tensor.reshape(%2) shape=[2, 6, 2] : [2, 6, 2]
// %4 = tensor.matmul(%3, %1) : [2, 6, 3]
// %5 = tensor.reshape(%4) shape=[4, 3, 3] : [4, 3, 3]
// %6 = semantic.multiply(%5, 7.071e-1) : [4, 3, 3]
// %7 = tensor.where(@constant, %6, -inf) : [4, 3, 3]
// %8 = tensor.softmax(%7) : [4, 3, 3]
// %9 = tensor.replace_nan(%8) : [4, 3, 3]
// %10 = tensor.reshape(%9) shape=[2, 6, 3] : [2, 6, 3]
// %12 = tensor.matmul(%10, %11) : [2, 6, 2]
// %13 = tensor.reshape(%12) shape=[4, 3, 2] : [4, 3, 2]
// func.return(%13)
// plan: rotations 14, products 16, plaintext products 13, rescales 29, levels 15, bootstraps 0, rotation keys 4, N 2^15, measured
