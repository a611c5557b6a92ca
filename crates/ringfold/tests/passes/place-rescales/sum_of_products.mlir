// A sum of products is relinearized and rescaled once.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8, %z: !s8) -> !s {
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.multiply"(%y, %z) : (!s8, !s8) -> !s
  %c = "fhelium_semantic.add"(%a, %b) : (!s, !s) -> !s
  return %c : !s
}
// expected:
// %2 = ckks.multiply(%0, %1)
// %4 = ckks.multiply(%1, %3)
// %5 = ckks.add(%2, %4) : [8]
// %6 = ckks.relinearize(%5, @relinearization-key) : [8]
// %7 = ckks.rescale(%6) : [8]
// func.return(%7)
// plan: rotations 0, products 2, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
