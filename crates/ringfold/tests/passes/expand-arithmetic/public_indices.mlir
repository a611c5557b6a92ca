// A look-up by public indices is a product with one-hot rows.
!s3x2 = !fhelium_semantic.secret<{shape = [3, 2]}>
!p2 = !fhelium_semantic.public<{shape = [2]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s3x2, %i: !p2) -> !s {
  %y = "ringfold_tensor.take"(%x, %i) : (!s3x2, !p2) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.take(@constant, %0) : [2, 3]
// %3 = tensor.reshape(%2) shape=[1, 3, 2] : [1, 3, 2]
// %4 = tensor.matmul(%1, %3) : [1, 2, 2]
// %5 = tensor.reshape(%4) shape=[2, 2] : [2, 2]
// func.return(%5)
