// Channels are multiplexed into the gaps that a stride leaves.
// range: -1 1
!s1x1x8x8 = !fhelium_semantic.secret<{shape = [1, 1, 8, 8]}>
!s = !fhelium_semantic.secret<{}>
!p4x1x2x2 = !fhelium_semantic.public<{shape = [4, 1, 2, 2]}>
func.func @main(%x: !s1x1x8x8) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s1x1x8x8, !s1x1x8x8) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p4x1x2x2
  %y = "ringfold_tensor.conv"(%s, %w) {stride = [2]} : (!s, !p4x1x2x2) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(@w, @terms, @terms) loops=<1 items> source=64=64:1 period=64 target=4=4:64 4=4:16 4=4:2 period=256 : [4, 256]
// %3 = logical.linear_transform(%1, %2) steps=[-9, -8, -1, 0]
// func.return(%3)
// plan: rotations 3, products 1, plaintext products 4, rescales 2, levels 2, bootstraps 0, rotation keys 2, N 2^12, proved
