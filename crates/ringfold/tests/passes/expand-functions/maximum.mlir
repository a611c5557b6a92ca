// A maximum of two is one ReLU.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4, %y: !s4) -> !s {
  %z = "ringfold_tensor.maximum"(%x, %y) : (!s4, !s4) -> !s
  return %z : !s
}
// expected:
// %2 = semantic.subtract(%0, %1) : [4]
// %3 = tensor.relu(%2) : [4]
// %4 = semantic.add(%1, %3) : [4]
// func.return(%4)
// plan: rotations 0, products 11, plaintext products 0, rescales 18, levels 7, bootstraps 0, rotation keys 0, N 2^14, proved
