// Two dense layers that narrow fuse into one map.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!p8x16 = !fhelium_semantic.public<{shape = [8, 16]}>
!p4x8 = !fhelium_semantic.public<{shape = [4, 8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8x16
  %v = "fhelium.material.ref"() {symbol = "v"} : () -> !p4x8
  %a = "ringfold_tensor.linear"(%x, %w) : (!s16, !p8x16) -> !s
  %b = "ringfold_tensor.linear"(%a, %v) : (!s, !p4x8) -> !s
  return %b : !s
}
// expected:
// %1 = tensor.linear_nest(%0, @constant) loops=<1 items> shape=[4] : [4]
// func.return(%1)
// plan: rotations 6, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 2, N 2^12, proved
