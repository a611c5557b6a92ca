// An einsum is a batched matrix product.
// range: -1 1
!s2x3x4 = !fhelium_semantic.secret<{shape = [2, 3, 4]}>
!p4x5 = !fhelium_semantic.public<{shape = [4, 5]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x3x4) -> !s {
  %w = "fhelium.material.ref"() {symbol = "weight"} : () -> !p4x5
  %y = "ringfold_tensor.einsum"(%x, %w) {equation = "...j,jk->k..."} : (!s2x3x4, !p4x5) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.reshape(%0) shape=[1, 6, 4] : [1, 6, 4]
// %2 = tensor.matmul(%1, @constant) : [1, 6, 5]
// %3 = tensor.reshape(%2) shape=[2, 3, 5] : [2, 3, 5]
// %4 = tensor.permute(%3) axes=[2, 0, 1] : [5, 2, 3]
// func.return(%4)
// plan: rotations 3, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
