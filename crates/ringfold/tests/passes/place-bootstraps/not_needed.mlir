// A program that fits its levels gets none.
// examples: -0.5 0.5
// levels: 6
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p = !fhelium_semantic.public<{}>
func.func @main(%x: !s8) -> !s8 {
  %c = "fhelium.constant"() {fhelium.literal = "0.4"} : () -> !p
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 3 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s8) {
    %a = "fhelium_semantic.multiply"(%h, %h) : (!s8, !s8) -> !s8
    %b = "fhelium_semantic.subtract"(%a, %c) : (!s8, !p) -> !s8
    scf.yield %b : !s8
  }
  return %end : !s8
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = logical.add.encrypted_public(%1, -4.000e-1)
// %3 = logical.multiply.encrypted_encrypted(%2, %2)
// %4 = logical.add.encrypted_public(%3, -4.000e-1)
// %5 = logical.multiply.encrypted_encrypted(%4, %4)
// %6 = logical.add.encrypted_public(%5, -4.000e-1) : [8]
// func.return(%6)
// plan: rotations 0, products 3, plaintext products 0, rescales 3, levels 6, bootstraps 0, rotation keys 0, N 2^9, proved
