// A ReLU that sees only positive numbers needs no polynomial.
// range: 1 2
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.relu"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// func.return(%0)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
