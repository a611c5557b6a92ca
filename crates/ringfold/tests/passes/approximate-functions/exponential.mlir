// The degree and the depth of an exponential.
// range: -1 1
// tolerance: 0.000001
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.exp"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, 9.697e-1) : [8]
// %2 = tensor.polynomial(%1) coefficients=<8 items> interval=<2 items> : [8]
// func.return(%2)
// plan: rotations 0, products 5, plaintext products 0, rescales 8, levels 4, bootstraps 0, rotation keys 0, N 2^14, proved
