// A repeated label is a diagonal.
!s3x3 = !fhelium_semantic.secret<{shape = [3, 3]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s3x3) -> !s {
  %y = "ringfold_tensor.einsum"(%x) {equation = "ii"} : (!s3x3) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.reshape(%0) shape=[9] : [9]
// %2 = tensor.slice(%1) axis=-1 step=4 : [3]
// %3 = tensor.sum(%2) axes=[0] : []
// func.return(%3)
