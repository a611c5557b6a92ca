// A transposed convolution is a convolution of the value with zeros between its elements.
// range: -1 1
!s2x4 = !fhelium_semantic.secret<{shape = [2, 4]}>
!p2x1x3 = !fhelium_semantic.public<{shape = [2, 1, 3]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x4) -> !s {
  %w = "fhelium.material.ref"() {symbol = "weight"} : () -> !p2x1x3
  %y = "ringfold_tensor.conv_transpose"(%x, %w) {stride = [2]} : (!s2x4, !p2x1x3) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.reshape(%0) shape=[8, 1, 1] : [8, 1, 1]
// %2 = tensor.pad(%1) before=[0, 0] after=[1, 0] : [8, 2, 1]
// %3 = tensor.reshape(%2) shape=[2, 8] : [2, 8]
// %4 = tensor.pad(%3) before=[2] after=[1] : [2, 11]
// %5 = tensor.conv(%4, @constant) : [1, 9]
// func.return(%5)
// plan: rotations 3, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
