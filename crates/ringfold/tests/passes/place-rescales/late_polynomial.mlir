// A branch that squares, and has levels to spare, starts as late as it can. Its product then shares a relinearization.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8 = !fhelium_semantic.public<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8, %z: !s8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.multiply"(%a, %x) : (!s, !s8) -> !s
  %c = "fhelium_semantic.multiply"(%b, %a) : (!s, !s) -> !s
  %d = "fhelium_semantic.multiply"(%c, %b) : (!s, !s) -> !s
  %e = "fhelium_semantic.multiply"(%d, %c) : (!s, !s) -> !s
  %f = "fhelium_semantic.multiply"(%z, %w) : (!s8, !p8) -> !s
  %g = "fhelium_semantic.multiply"(%f, %f) : (!s, !s) -> !s
  %h = "fhelium_semantic.add"(%e, %g) : (!s, !s) -> !s
  return %h : !s
}
// expected:
// ckks.add 1, ckks.mod_switch 1, ckks.multiply 6, ckks.multiply_plaintext 1, ckks.multiply_scalar 4
// ckks.prepare.multiply.message 1, ckks.relinearize 5, ckks.rescale 10, func.return 1
// plan: rotations 0, products 6, plaintext products 1, rescales 10, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
