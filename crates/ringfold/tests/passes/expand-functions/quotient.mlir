// A quotient of secrets is a product with a reciprocal.
// examples: 1 4
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4, %y: !s4) -> !s {
  %z = "ringfold_tensor.divide"(%x, %y) : (!s4, !s4) -> !s
  return %z : !s
}
// expected:
// %1 = tensor.reciprocal(%0) : [4]
// %3 = semantic.multiply(%2, %1) : [4]
// func.return(%3)
// plan: rotations 0, products 9, plaintext products 0, rescales 12, levels 7, bootstraps 0, rotation keys 0, N 2^14, proved
