// A product with two users is rescaled once, before both.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.roll"(%a) {shift = 1} : (!s) -> !s
  %c = "fhelium_semantic.add"(%a, %b) : (!s, !s) -> !s
  return %c : !s
}
// expected:
// %2 = ckks.multiply(%0, %1)
// %3 = ckks.relinearize(%2, @relinearization-key)
// %4 = ckks.rescale(%3)
// %5 = ckks.rotate(%4, @rotation-key:1)
// %6 = ckks.add(%4, %5) : [8]
// func.return(%6)
// plan: rotations 1, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
