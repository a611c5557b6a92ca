// A 2 x 2 mean takes two rotations.
// range: -1 1
!s1x8x8 = !fhelium_semantic.secret<{shape = [1, 8, 8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s1x8x8) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s1x8x8, !s1x8x8) -> !s
  %y = "ringfold_tensor.average_pool"(%s) {kernel = [2, 2]} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = logical.roll.encrypted(%1) shift=-1
// %3 = logical.add.encrypted_encrypted(%1, %2)
// %4 = logical.roll.encrypted(%3) shift=-8
// %5 = logical.add.encrypted_encrypted(%3, %4)
// %6 = tiles.lay_out(2.500e-1) shape=[16] target=4=4:16 4=4:2 period=64 : [64]
// %7 = logical.multiply.encrypted_public(%5, %6)
// func.return(%7)
// plan: rotations 2, products 1, plaintext products 1, rescales 2, levels 2, bootstraps 0, rotation keys 2, N 2^12, proved
