// Division by a norm with a tiny floor is one inverse root.
// examples: 1 2
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "ringfold_tensor.normalize"(%x) : (!s4) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, %0) : [4]
// %2 = tensor.sum(%1) keepdims=true : [1]
// %3 = semantic.add(%2, 1.000e-120) : [1]
// %4 = tensor.rsqrt(%3) : [1]
// %5 = semantic.multiply(%0, %4) : [4]
// func.return(%5)
// plan: rotations 3, products 12, plaintext products 1, rescales 16, levels 7, bootstraps 0, rotation keys 1, N 2^14, measured
