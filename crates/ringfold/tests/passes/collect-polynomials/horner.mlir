// Horner's rule of degree 4 becomes one polynomial.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %c = "fhelium.constant"() {fhelium.literal = "0.3"} : () -> !p
  %a = "fhelium_semantic.multiply"(%x, %x) : (!s4, !s4) -> !s
  %b = "fhelium_semantic.add"(%a, %c) : (!s, !p) -> !s
  %d = "fhelium_semantic.multiply"(%b, %x) : (!s, !s4) -> !s
  %e = "fhelium_semantic.add"(%d, %c) : (!s, !p) -> !s
  %f = "fhelium_semantic.multiply"(%e, %x) : (!s, !s4) -> !s
  return %f : !s
}
// expected:
// %1 = tensor.polynomial(%0) coefficients=<5 items> : [4]
// func.return(%1)
// plan: rotations 0, products 2, plaintext products 0, rescales 3, levels 3, bootstraps 0, rotation keys 0, N 2^13, proved
