// Degree 15 takes four levels, by baby and giant steps.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.polynomial"(%x) {coefficients = [0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1, 0.11, 0.12, 0.13, 0.14, 0.15, 0.16, 0.17, 0.18], interval = [-1.0, 1.0]} : (!s8) -> !s
  return %y : !s
}
// expected:
// func.return 1, logical.add.encrypted_encrypted 10, logical.add.encrypted_public 8, logical.multiply.encrypted_encrypted 8, logical.multiply.encrypted_public 15
// logical.subtract.encrypted_encrypted 1
// plan: rotations 0, products 8, plaintext products 0, rescales 11, levels 4, bootstraps 0, rotation keys 0, N 2^13, proved
