// A choice whose sides meet is a leaky ReLU.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %zero = "fhelium.constant"() {fhelium.literal = "0"} : () -> !p
  %slope = "fhelium.constant"() {fhelium.literal = "0.1"} : () -> !p
  %c = "ringfold_tensor.greater"(%zero, %x) : (!p, !s4) -> !s
  %low = "fhelium_semantic.multiply"(%slope, %x) : (!p, !s4) -> !s
  %y = "ringfold_tensor.where"(%c, %low, %x) : (!s, !s, !s4) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.leaky_relu(%0) slope=1.000e-1 : [4]
// func.return(%1)
// plan: rotations 0, products 7, plaintext products 0, rescales 11, levels 6, bootstraps 0, rotation keys 0, N 2^13, measured
