// The mean and the sum are those of the visible scores.
// examples: -1 1
!s4x4 = !fhelium_semantic.secret<{shape = [4, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]"} : () -> !p
  %low = "fhelium.constant"() {fhelium.literal = "-Infinity"} : () -> !p
  %m = "ringfold_tensor.where"(%seen, %x, %low) : (!p, !s4x4, !p) -> !s
  %y = "ringfold_tensor.softmax"(%m) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.where(<16 items>, %0, 0.0) : [4, 4]
// %2 = semantic.multiply(%1, @constant) : [4, 4]
// %3 = tensor.sum(%2) axes=[-1] keepdims=true : [4, 1]
// %4 = semantic.subtract(%1, %3) : [4, 4]
// %5 = semantic.multiply(%4, @constant) : [4, 4]
// %6 = tensor.exp(%5) ringfold.argument_range=<2 items> : [4, 4]
// %7 = semantic.multiply(%6, @constant) : [4, 4]
// %8 = tensor.sum(%7) axes=[-1] keepdims=true : [4, 1]
// %9 = tensor.reciprocal(%8) ringfold.argument_range=<2 items> ringfold.is_implied=true : [4, 1]
// %10 = semantic.multiply(%6, @constant) : [4, 4]
// %11 = semantic.multiply(%10, %9) : [4, 4]
// func.return(%11)
// plan: rotations 6, products 16, plaintext products 6, rescales 26, levels 11, bootstraps 0, rotation keys 2, N 2^14, measured
