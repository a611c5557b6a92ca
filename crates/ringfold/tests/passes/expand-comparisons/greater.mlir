// A comparison is a sign with a gap.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4, %z: !s4) -> !s {
  %y = "ringfold_tensor.greater"(%x, %z) : (!s4, !s4) -> !s
  return %y : !s
}
// expected:
// %2 = semantic.subtract(%0, %1) : [4]
// %3 = tensor.sign(%2) ringfold.gap=4.500e-4 : [4]
// %4 = semantic.multiply(%3, 5.000e-1) : [4]
// %5 = semantic.add(%4, 5.000e-1) : [4]
// func.return(%5)
// plan: rotations 0, products 44, plaintext products 0, rescales 63, levels 24, bootstraps 0, rotation keys 0, N 2^15, measured
