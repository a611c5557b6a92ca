// The mask that a log-softmax gives back goes with the elements that are left out.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[1, 1, 1, 0]"} : () -> !p
  %low = "fhelium.constant"() {fhelium.literal = "-Infinity"} : () -> !p
  %m = "ringfold_tensor.where"(%seen, %x, %low) : (!p, !s4, !p) -> !s
  %l = "ringfold_tensor.log_softmax"(%m) : (!s) -> !s
  %y = "ringfold_tensor.slice"(%l) {axis = 0, stop = 3} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.where([1, 1, 1, 0], %0, 0.0) : [4]
// %2 = tensor.log_softmax(%1, @constant) : [4]
// %3 = tensor.slice(%2) axis=0 stop=3 : [3]
// func.return(%3)
// plan: rotations 9, products 14, plaintext products 6, rescales 23, levels 9, bootstraps 0, rotation keys 3, N 2^14, measured
