// 1 / (1 + exp(-x)) is one function.
// range: -8 8
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %one = "fhelium.constant"() {fhelium.literal = "1"} : () -> !p
  %n = "fhelium_semantic.negate"(%x) : (!s4) -> !s
  %e = "ringfold_tensor.exp"(%n) : (!s) -> !s
  %d = "fhelium_semantic.add"(%one, %e) : (!p, !s) -> !s
  %y = "ringfold_tensor.divide"(%one, %d) : (!p, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.sigmoid(%0) : [4]
// func.return(%1)
// plan: rotations 0, products 6, plaintext products 0, rescales 10, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
