// The position of the largest is a ranking with a gap.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "ringfold_tensor.arg_sort"(%x) {axis = 0, descending = true, count = 1} : (!s4) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.arg_sort(%0) axis=0 descending=true count=1 ringfold.gap=1.800e-3 : [1]
// func.return(%1)
// plan: rotations 11, products 53, plaintext products 9, rescales 78, levels 32, bootstraps 0, rotation keys 3, N 2^16, measured
