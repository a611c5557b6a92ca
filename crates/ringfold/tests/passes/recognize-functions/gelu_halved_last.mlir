// A half that comes last joins GELU, and costs no level.
// range: -4 4
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %half = "fhelium.constant"() {fhelium.literal = "0.5"} : () -> !p
  %one = "fhelium.constant"() {fhelium.literal = "1"} : () -> !p
  %root = "fhelium.constant"() {fhelium.literal = "1.4142135"} : () -> !p
  %u = "ringfold_tensor.divide"(%x, %root) : (!s4, !p) -> !s
  %e = "ringfold_tensor.erf"(%u) : (!s) -> !s
  %gate = "fhelium_semantic.add"(%e, %one) : (!s, !p) -> !s
  %h = "fhelium_semantic.multiply"(%x, %gate) : (!s4, !s) -> !s
  %y = "fhelium_semantic.multiply"(%h, %half) : (!s, !p) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.function(%0) name=gelu parameters=<2 items> : [4]
// func.return(%1)
// plan: rotations 0, products 5, plaintext products 0, rescales 8, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
