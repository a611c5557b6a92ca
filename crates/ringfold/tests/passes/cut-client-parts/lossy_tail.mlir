// A sum loses information, so the function before it stays.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %h = "ringfold_tensor.tanh"(%x) : (!s4) -> !s
  %y = "ringfold_tensor.sum"(%h) {axes = array<i64: 0>} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.tanh(%0) : [4]
// %2 = tensor.sum(%1) axes=[0] : []
// func.return(%2)
// plan: rotations 3, products 6, plaintext products 0, rescales 10, levels 5, bootstraps 0, rotation keys 1, N 2^13, proved
