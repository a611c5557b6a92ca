// The weight of an RMS norm takes no level.
// examples: -1 1
!s2x16 = !fhelium_semantic.secret<{shape = [2, 16]}>
!p16 = !fhelium_semantic.public<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x16) -> !s {
  %w = "fhelium.material.ref"() {symbol = "weight"} : () -> !p16
  %y = "ringfold_tensor.rms_norm"(%x, %w) : (!s2x16, !p16) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, %0) : [2, 16]
// %2 = tensor.mean(%1) axes=[-1] keepdims=true : [2, 1]
// %3 = semantic.add(%2, 1.000e-5) : [2, 1]
// %4 = tensor.rsqrt(%3) : [2, 1]
// %5 = semantic.multiply(%0, @weight) : [2, 16]
// %6 = semantic.multiply(%5, %4) : [2, 16]
// func.return(%6)
// plan: rotations 12, products 13, plaintext products 2, rescales 18, levels 7, bootstraps 0, rotation keys 4, N 2^14, measured
