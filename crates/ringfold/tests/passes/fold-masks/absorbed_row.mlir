// In float32, -1e9 leaves nothing of the scores of a row that it hides whole.
// examples: -1 1
!s2x4 = !fhelium_semantic.secret<{shape = [2, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x4) -> !s {
  %mask = "fhelium.constant"() {fhelium.literal = "[[-1e9], [0]]"} : () -> !p
  %a = "fhelium_semantic.add"(%x, %mask) : (!s2x4, !p) -> !s
  %r = "ringfold_tensor.round_large"(%a) {digits = 24} : (!s) -> !s
  %y = "ringfold_tensor.softmax"(%r) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, @constant) : [2, 4]
// %2 = tensor.softmax(%1) : [2, 4]
// %3 = semantic.multiply(%0, @constant) : [2, 4]
// %4 = tensor.tanh(%3) ringfold.argument_range=<2 items> : [2, 4]
// %5 = semantic.multiply(%4, 1.000e-13) : [2, 4]
// %6 = semantic.add(%2, %5) : [2, 4]
// func.return(%6)
// plan: rotations 9, products 16, plaintext products 9, rescales 27, levels 10, bootstraps 0, rotation keys 3, N 2^14, measured
