// An odd series needs only half of the scalar products.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.polynomial"(%x) {coefficients = [0.0, 0.04, 0.0, 0.06, 0.0, 0.08, 0.0, 0.1, 0.0, 0.12, 0.0, 0.14, 0.0, 0.16, 0.0, 0.18], interval = [-1.0, 1.0]} : (!s8) -> !s
  return %y : !s
}
// expected:
// func.return 1, logical.add.encrypted_encrypted 7, logical.add.encrypted_public 3, logical.multiply.encrypted_encrypted 8, logical.multiply.encrypted_public 12
// logical.subtract.encrypted_encrypted 1
// plan: rotations 0, products 8, plaintext products 0, rescales 11, levels 4, bootstraps 0, rotation keys 0, N 2^13, proved
