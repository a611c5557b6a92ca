// A shallower term joins a product before its rescale.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %c = "fhelium_semantic.add"(%a, %x) : (!s, !s8) -> !s
  return %c : !s
}
// expected:
// %2 = ckks.multiply(%0, %1)
// %3 = ckks.multiply_scalar(%0) scalar=1.000000e+00 : [8]
// %4 = ckks.add(%2, %3) : [8]
// %5 = ckks.relinearize(%4, @relinearization-key) : [8]
// %6 = ckks.rescale(%5) : [8]
// func.return(%6)
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
