// A batch norm costs no level after a convolution.
// range: -1 1
!s1x1x8x8 = !fhelium_semantic.secret<{shape = [1, 1, 8, 8]}>
!p2x1x3x3 = !fhelium_semantic.public<{shape = [2, 1, 3, 3]}>
!p2 = !fhelium_semantic.public<{shape = [2]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s1x1x8x8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p2x1x3x3
  %m = "fhelium.material.ref"() {symbol = "mean"} : () -> !p2
  %v = "fhelium.material.ref"() {symbol = "positive"} : () -> !p2
  %a = "ringfold_tensor.conv"(%x, %w) : (!s1x1x8x8, !p2x1x3x3) -> !s
  %b = "ringfold_tensor.batch_norm"(%a, %m, %v) : (!s, !p2, !p2) -> !s
  return %b : !s
}
// expected:
// %1 = tensor.linear_nest(%0, @w, @constant, @constant, @constant) loops=<1 items> shape=[1, 2, 6, 6] : [1, 2, 6, 6]
// %2 = semantic.add(%1, @constant) : [1, 2, 6, 6]
// func.return(%2)
// plan: rotations 6, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 2, N 2^12, proved
