// The degree and the depth of a sigmoid.
// range: -8 8
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.sigmoid"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, 1.212e-1) : [8]
// %2 = tensor.polynomial(%1) coefficients=<12 items> interval=<2 items> : [8]
// func.return(%2)
// plan: rotations 0, products 6, plaintext products 0, rescales 10, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
