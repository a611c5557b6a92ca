// A transposition joins the layer after it.
// range: -1 1
!s4x8 = !fhelium_semantic.secret<{shape = [4, 8]}>
!p2x4 = !fhelium_semantic.public<{shape = [2, 4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p2x4
  %a = "ringfold_tensor.permute"(%x) {axes = [1, 0]} : (!s4x8) -> !s
  %b = "ringfold_tensor.linear"(%a, %w) : (!s, !p2x4) -> !s
  return %b : !s
}
// expected:
// %1 = tensor.linear_nest(%0, @w) loops=<1 items> shape=[8, 2] : [8, 2]
// func.return(%1)
// plan: rotations 3, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
