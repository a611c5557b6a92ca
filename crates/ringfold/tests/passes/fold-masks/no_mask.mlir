// The plan that the other files here are compared with.
// examples: -1 1
!s4x4 = !fhelium_semantic.secret<{shape = [4, 4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x4) -> !s {
  %y = "ringfold_tensor.softmax"(%x) : (!s4x4) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.softmax(%0) : [4, 4]
// func.return(%1)
// plan: rotations 6, products 16, plaintext products 2, rescales 25, levels 10, bootstraps 0, rotation keys 2, N 2^14, measured
