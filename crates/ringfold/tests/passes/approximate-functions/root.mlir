// The degree and the depth of a square root from 0.
// range: 0 4
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.sqrt"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, 4.923e-1) : [8]
// %2 = semantic.add(%1, -1.0) : [8]
// %3 = tensor.polynomial(%2) coefficients=<40 items> interval=<2 items> : [8]
// func.return(%3)
// plan: rotations 0, products 13, plaintext products 0, rescales 21, levels 7, bootstraps 0, rotation keys 0, N 2^14, proved
