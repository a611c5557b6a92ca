// Hard-swish is one function.
// range: -5 5
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %three = "fhelium.constant"() {fhelium.literal = "3"} : () -> !p
  %six = "fhelium.constant"() {fhelium.literal = "6"} : () -> !p
  %u = "fhelium_semantic.add"(%x, %three) : (!s4, !p) -> !s
  %r = "ringfold_tensor.clamp"(%u) {min = 0.0, max = 6.0} : (!s) -> !s
  %gate = "ringfold_tensor.divide"(%r, %six) : (!s, !p) -> !s
  %y = "fhelium_semantic.multiply"(%x, %gate) : (!s4, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.function(%0) name=hardswish parameters=<3 items> : [4]
// func.return(%1)
// plan: rotations 0, products 11, plaintext products 0, rescales 18, levels 7, bootstraps 0, rotation keys 0, N 2^14, proved
