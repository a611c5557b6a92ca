// A slice with no elements costs nothing.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %e = "ringfold_tensor.slice"(%x) {axis = 0, start = 2, stop = 2} : (!s4) -> !s
  %y = "ringfold_tensor.concatenate"(%x, %e) : (!s4, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.concatenate(%0, @constant) : [4]
// func.return(%1)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
