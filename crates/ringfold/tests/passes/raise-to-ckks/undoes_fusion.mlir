// Raising a compiled program leaves only CKKS operations.
// range: -1 1
// passes: raise-to-ckks
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8 = !fhelium_semantic.public<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8, %z: !s8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8
  %v = "fhelium.material.ref"() {symbol = "v"} : () -> !p8
  %a = "fhelium_semantic.multiply"(%x, %w) : (!s8, !p8) -> !s
  %b = "fhelium_semantic.multiply"(%y, %v) : (!s8, !p8) -> !s
  %c = "fhelium_semantic.add"(%a, %b) : (!s, !s) -> !s
  %d = "fhelium_semantic.subtract"(%c, %z) : (!s, !s8) -> !s
  return %d : !s
}
// expected:
// builtin.unrealized_conversion_cast 6, ckks.add 1, ckks.multiply_plaintext 2, ckks.multiply_scalar 1, ckks.prepare.multiply.message 2
// ckks.rescale 1, ckks.subtract 1, func.return 1
// plan: rotations 0, products 0, plaintext products 2, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
