// A softmax is exponentials and one reciprocal.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "ringfold_tensor.softmax"(%x) : (!s4) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.mean(%0) axes=[-1] keepdims=true : [1]
// %2 = semantic.subtract(%0, %1) : [4]
// %3 = tensor.exp(%2) ringfold.argument_range=<2 items> : [4]
// %4 = tensor.sum(%3) axes=[-1] keepdims=true : [1]
// %5 = tensor.reciprocal(%4) ringfold.argument_range=<2 items> ringfold.is_implied=true : [1]
// %6 = semantic.multiply(%3, %5) : [4]
// func.return(%6)
// plan: rotations 6, products 16, plaintext products 2, rescales 25, levels 10, bootstraps 0, rotation keys 2, N 2^14, measured
