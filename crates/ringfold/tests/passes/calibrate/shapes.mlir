// Every value gets its shape.
// range: -1 1
!s2x8 = !fhelium_semantic.secret<{shape = [2, 8]}>
!p3x8 = !fhelium_semantic.public<{shape = [3, 8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x8) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p3x8
  %a = "ringfold_tensor.linear"(%x, %w) : (!s2x8, !p3x8) -> !s
  %b = "ringfold_tensor.sum"(%a) {axes = [0]} : (!s) -> !s
  return %b : !s
}
// expected:
// %1 = tensor.linear(%0, @w) : [2, 3]
// %2 = tensor.sum(%1) axes=[0] : [3]
// func.return(%2)
// plan: rotations 6, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 2, N 2^12, proved
