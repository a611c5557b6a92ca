// A last softmax moves to the client, and its mean comes off the weights.
// examples: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!w = !fhelium_semantic.public<{shape = [8, 3]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !w
  %h = "ringfold_tensor.matmul"(%x, %w) : (!s8, !w) -> !s
  %y = "ringfold_tensor.softmax"(%h) {axis = 0} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.matmul(%0, @constant) : [3]
// func.return(%1)
// func.func() sym_name=epilogue function_type=<1 items>
// %3 = tensor.softmax(%2) axis=0 : [3]
// func.return(%3)
// plan: rotations 4, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 2, N 2^12, proved
