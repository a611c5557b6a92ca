// A layer norm has one inverse root for each row.
// examples: -1 1
!s2x16 = !fhelium_semantic.secret<{shape = [2, 16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x16) -> !s {
  %y = "ringfold_tensor.layer_norm"(%x) : (!s2x16) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.mean(%0) axes=[-1] keepdims=true : [2, 1]
// %2 = semantic.subtract(%0, %1) : [2, 16]
// %3 = semantic.multiply(%2, %2) : [2, 16]
// %4 = tensor.mean(%3) axes=[-1] keepdims=true : [2, 1]
// %5 = semantic.add(%4, 1.000e-5) : [2, 1]
// %6 = tensor.rsqrt(%5) ringfold.argument_range=<2 items> : [2, 1]
// %7 = semantic.multiply(%2, %6) : [2, 16]
// func.return(%7)
// plan: rotations 16, products 19, plaintext products 3, rescales 27, levels 9, bootstraps 0, rotation keys 6, N 2^14, measured
