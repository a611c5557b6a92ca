// Public products and their sum become one region.
// range: -1 1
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
// builtin.unrealized_conversion_cast 6, ckks.prepare.multiply.message 2, ckks.rescale 1, func.return 1, fusion.execute 1
// fusion.yield 1, rns.add_standard 1, rns.multiply_plaintext 2, rns.multiply_scalar 1, rns.subtract_standard 1
// plan: rotations 0, products 0, plaintext products 2, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
