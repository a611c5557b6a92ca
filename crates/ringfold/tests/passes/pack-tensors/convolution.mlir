// A convolution takes a diagonal for each tap and pair of channels.
// range: -1 1
!s1x2x8x8 = !fhelium_semantic.secret<{shape = [1, 2, 8, 8]}>
!s = !fhelium_semantic.secret<{}>
!p2x2x3x3 = !fhelium_semantic.public<{shape = [2, 2, 3, 3]}>
func.func @main(%x: !s1x2x8x8) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s1x2x8x8, !s1x2x8x8) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p2x2x3x3
  %y = "ringfold_tensor.conv"(%s, %w) {padding = [1]} : (!s, !p2x2x3x3) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(@w, @terms, @terms) loops=<1 items> source=128=128:1 period=128 target=128=128:1 period=128 : [18, 128]
// %3 = logical.linear_transform(%1, %2) steps=<18 items> : [1, 2, 8, 8]
// func.return(%3)
// plan: rotations 8, products 1, plaintext products 18, rescales 2, levels 2, bootstraps 0, rotation keys 8, N 2^12, proved
