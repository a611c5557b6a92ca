// The degree and the depth of a ReLU.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.relu"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, 9.697e-1) : [8]
// %2 = tensor.polynomial(%1) coefficients=<21 items> interval=<2 items> : [8]
// func.return(%2)
// plan: rotations 0, products 7, plaintext products 0, rescales 11, levels 6, bootstraps 0, rotation keys 0, N 2^13, measured
