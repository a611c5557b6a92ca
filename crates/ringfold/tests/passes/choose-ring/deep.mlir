// Eight levels need a larger ring.
// examples: -0.5 0.5
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p = !fhelium_semantic.public<{}>
func.func @main(%x: !s8) -> !s8 {
  %c = "fhelium.constant"() {fhelium.literal = "0.4"} : () -> !p
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 8 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s8) {
    %a = "fhelium_semantic.multiply"(%h, %h) : (!s8, !s8) -> !s8
    %b = "fhelium_semantic.subtract"(%a, %c) : (!s8, !p) -> !s8
    scf.yield %b : !s8
  }
  return %end : !s8
}
// expected:
// func.return 1, semantic.add 8, semantic.multiply 8
// plan: rotations 0, products 8, plaintext products 0, rescales 8, levels 8, bootstraps 0, rotation keys 0, N 2^14, proved
