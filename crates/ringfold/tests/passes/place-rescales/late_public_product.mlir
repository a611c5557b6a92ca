// A product with a number is put off to the depth where it is needed.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %c = "fhelium.constant"() {fhelium.literal = "0.3"} : () -> !p
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.multiply"(%a, %a) : (!s, !s) -> !s
  %d = "fhelium_semantic.multiply"(%y, %c) : (!s8, !p) -> !s
  %e = "fhelium_semantic.add"(%b, %d) : (!s, !s) -> !s
  return %e : !s
}
// expected:
// %2 = ckks.multiply(%0, %1)
// %3 = ckks.relinearize(%2, @relinearization-key)
// %4 = ckks.rescale(%3)
// %5 = ckks.multiply(%4, %4)
// %6 = ckks.mod_switch(%1) target_depth=1 : [8]
// %7 = ckks.multiply_scalar(%6) scalar=3.000e-1
// %8 = ckks.add(%5, %7) : [8]
// %9 = ckks.relinearize(%8, @relinearization-key) : [8]
// %10 = ckks.rescale(%9) : [8]
// func.return(%10)
// plan: rotations 0, products 2, plaintext products 0, rescales 2, levels 2, bootstraps 0, rotation keys 0, N 2^12, proved
