// A variance takes one product of secrets.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.variance"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.mean(%0) keepdims=true : [1]
// %2 = semantic.subtract(%0, %1) : [8]
// %3 = semantic.multiply(%2, %2) : [8]
// %4 = tensor.sum(%3) : []
// %5 = semantic.multiply(%4, 1.429e-1) : []
// func.return(%5)
// plan: rotations 8, products 1, plaintext products 1, rescales 3, levels 3, bootstraps 0, rotation keys 4, N 2^13, measured
