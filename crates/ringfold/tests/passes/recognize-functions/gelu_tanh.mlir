// GELU with tanh is one function.
// range: -4 4
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %half = "fhelium.constant"() {fhelium.literal = "0.5"} : () -> !p
  %one = "fhelium.constant"() {fhelium.literal = "1"} : () -> !p
  %three = "fhelium.constant"() {fhelium.literal = "3"} : () -> !p
  %a = "fhelium.constant"() {fhelium.literal = "0.7978845608028654"} : () -> !p
  %b = "fhelium.constant"() {fhelium.literal = "0.044715"} : () -> !p
  %cube = "ringfold_tensor.power"(%x, %three) : (!s4, !p) -> !s
  %c = "fhelium_semantic.multiply"(%b, %cube) : (!p, !s) -> !s
  %d = "fhelium_semantic.add"(%x, %c) : (!s4, !s) -> !s
  %u = "fhelium_semantic.multiply"(%a, %d) : (!p, !s) -> !s
  %t = "ringfold_tensor.tanh"(%u) : (!s) -> !s
  %gate = "fhelium_semantic.add"(%one, %t) : (!p, !s) -> !s
  %h = "fhelium_semantic.multiply"(%half, %x) : (!p, !s4) -> !s
  %y = "fhelium_semantic.multiply"(%h, %gate) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.gelu(%0) tanh=true : [4]
// func.return(%1)
// plan: rotations 0, products 5, plaintext products 0, rescales 8, levels 5, bootstraps 0, rotation keys 0, N 2^13, proved
