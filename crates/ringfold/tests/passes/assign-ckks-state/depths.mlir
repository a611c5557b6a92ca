// Every ciphertext gets its depth.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.multiply"(%a, %x) : (!s, !s8) -> !s
  return %b : !s
}
// expected:
// %2 = ckks.multiply(%0, %1) : depth 0
// %3 = ckks.relinearize(%2, @relinearization-key) : depth 0
// %4 = ckks.rescale(%3) : depth 1
// %5 = ckks.multiply_scalar(%0) scalar=1.000000e+00 : depth 0
// %6 = ckks.rescale(%5) : depth 1
// %7 = ckks.multiply(%4, %6) : depth 1
// %8 = ckks.relinearize(%7, @relinearization-key) : depth 1
// %9 = ckks.rescale(%8) : depth 2
// func.return(%9)
// plan: rotations 0, products 2, plaintext products 0, rescales 3, levels 2, bootstraps 0, rotation keys 0, N 2^12, proved
