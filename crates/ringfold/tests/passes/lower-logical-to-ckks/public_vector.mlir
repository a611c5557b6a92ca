// A public vector is encoded to fit its ciphertext.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8 = !fhelium_semantic.public<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8
  %b = "fhelium.material.ref"() {symbol = "b"} : () -> !p8
  %a = "fhelium_semantic.multiply"(%x, %w) : (!s8, !p8) -> !s
  %y = "fhelium_semantic.add"(%a, %b) : (!s, !p8) -> !s
  return %y : !s
}
// expected:
// %1 = ckks.prepare.multiply.message(@constant, %0) ringfold.unplaced=true
// %2 = ckks.multiply_plaintext(%0, %1) ringfold.unplaced=true
// %3 = ckks.prepare.add.message(@constant, %2) ringfold.unplaced=true
// %4 = ckks.add_plaintext(%2, %3) ringfold.unplaced=true : [8]
// func.return(%4)
// plan: rotations 0, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^11, proved
