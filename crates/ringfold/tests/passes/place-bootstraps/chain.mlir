// A chain of 12 products on 6 levels.
// examples: -0.5 0.5
// levels: 6
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p = !fhelium_semantic.public<{}>
func.func @main(%x: !s8) -> !s8 {
  %c = "fhelium.constant"() {fhelium.literal = "0.4"} : () -> !p
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 12 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s8) {
    %a = "fhelium_semantic.multiply"(%h, %h) : (!s8, !s8) -> !s8
    %b = "fhelium_semantic.subtract"(%a, %c) : (!s8, !p) -> !s8
    scf.yield %b : !s8
  }
  return %end : !s8
}
// expected:
// ckks.bootstrap 3, func.return 1, logical.add.encrypted_public 12, logical.multiply.encrypted_encrypted 12
// plan: rotations 0, products 30, plaintext products 0, rescales 30, levels 6, bootstraps 3, rotation keys 4, N 2^9, measured
