// The degree and the depth of a reciprocal.
// range: 1 8
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.reciprocal"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, 2.789e-1) : [8]
// %2 = semantic.add(%1, -1.261e0) : [8]
// %3 = tensor.polynomial(%2) coefficients=<7 items> interval=<2 items> : [8]
// func.return(%3)
// plan: rotations 0, products 4, plaintext products 0, rescales 7, levels 4, bootstraps 0, rotation keys 0, N 2^13, proved
