// Mish is one function.
// range: -4 4
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %soft = "ringfold_tensor.softplus"(%x) : (!s4) -> !s
  %gate = "ringfold_tensor.tanh"(%soft) : (!s) -> !s
  %y = "fhelium_semantic.multiply"(%x, %gate) : (!s4, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.function(%0) name=mish : [4]
// func.return(%1)
// plan: rotations 0, products 6, plaintext products 0, rescales 10, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
