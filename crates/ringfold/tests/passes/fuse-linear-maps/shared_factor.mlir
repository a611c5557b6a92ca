// The factor before a polynomial moves into the layer that gives its argument, although another layer takes that too.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!p8x16 = !fhelium_semantic.public<{shape = [8, 16]}>
!p8x8 = !fhelium_semantic.public<{shape = [8, 8]}>
!p8 = !fhelium_semantic.public<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8x16
  %v = "fhelium.material.ref"() {symbol = "v"} : () -> !p8x8
  %c = "fhelium.material.ref"() {symbol = "c"} : () -> !p8
  %a = "ringfold_tensor.linear"(%x, %w) : (!s16, !p8x16) -> !s
  %b = "ringfold_tensor.linear"(%a, %v) : (!s, !p8x8) -> !s
  %d = "fhelium_semantic.add"(%a, %c) : (!s, !p8) -> !s
  %e = "ringfold_tensor.sigmoid"(%d) : (!s) -> !s
  %y = "fhelium_semantic.add"(%b, %e) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.linear_nest(%0, @w) loops=<1 items> factor=3.723e-1 shape=[8] : [8]
// %2 = semantic.add(%1, @constant) : [8]
// %3 = tensor.polynomial(%2) coefficients=<4 items> interval=<2 items> : [8]
// %4 = tensor.linear_nest(%1, @v) loops=<1 items> factor=2.686e0 shape=[8] : [8]
// %5 = semantic.add(%4, %3) : [8]
// func.return(%5)
// plan: rotations 10, products 2, plaintext products 9, rescales 4, levels 3, bootstraps 0, rotation keys 4, N 2^13, proved
