// A tighter tolerance takes a larger scale, and so a larger ring.
// range: -1 1
// tolerance: 0.0000000001
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!s8, !s8) -> !s
  return %y : !s
}
// expected:
// %1 = ckks.multiply(%0, %0) : [8]
// %2 = ckks.relinearize(%1, @relinearization-key) : [8]
// %3 = ckks.rescale(%2) : [8]
// func.return(%3)
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^13, proved
