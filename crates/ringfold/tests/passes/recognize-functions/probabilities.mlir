// A softmax is not divided by its own sum.
// passes: decompose-operations,recognize-functions
!s2x4 = !fhelium_semantic.secret<{shape = [2, 4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x4) -> !s {
  %p = "ringfold_tensor.softmax"(%x) : (!s2x4) -> !s
  %y = "ringfold_tensor.normalize"(%p) {order = 1.0, axes = [1]} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.softmax(%0)
// func.return(%1)
