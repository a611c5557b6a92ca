// A batch norm with constant statistics is a product and a sum.
// range: -1 1
!s1x2x4 = !fhelium_semantic.secret<{shape = [1, 2, 4]}>
!p2 = !fhelium_semantic.public<{shape = [2]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s1x2x4) -> !s {
  %m = "fhelium.material.ref"() {symbol = "mean"} : () -> !p2
  %v = "fhelium.material.ref"() {symbol = "positive"} : () -> !p2
  %y = "ringfold_tensor.batch_norm"(%x, %m, %v) : (!s1x2x4, !p2, !p2) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.subtract(%0, @constant) : [1, 2, 4]
// %2 = semantic.multiply(%1, @constant) : [1, 2, 4]
// func.return(%2)
// plan: rotations 0, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^11, proved
