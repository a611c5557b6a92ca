// Degree 3 takes two levels.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.polynomial"(%x) {coefficients = [0.1, 0.2, 0.3, 0.4], interval = [-1.0, 1.0]} : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_public(%0, 8.000e-1) ringfold.interval=<2 items> : [8]
// %2 = logical.add.encrypted_public(%1, 3.000e-1) : [8]
// %3 = logical.multiply.encrypted_encrypted(%0, %0) : [8]
// %4 = logical.multiply.encrypted_public(%3, 2.0) : [8]
// %5 = logical.add.encrypted_public(%4, -1.0) : [8]
// %6 = logical.multiply.encrypted_encrypted(%2, %5) : [8]
// %7 = logical.multiply.encrypted_public(%0, -2.000e-1) : [8]
// %8 = logical.add.encrypted_encrypted(%6, %7) : [8]
// %9 = logical.add.encrypted_public(%8, 1.000e-1) : [8]
// func.return(%9)
// plan: rotations 0, products 2, plaintext products 0, rescales 3, levels 2, bootstraps 0, rotation keys 0, N 2^13, proved
