// A batch shares the rotations of one sample.
// range: -1 1
// batch: 32
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
!p16x16 = !fhelium_semantic.public<{shape = [16, 16]}>
func.func @main(%x: !s16) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s16, !s16) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p16x16
  %y = "ringfold_tensor.linear"(%s, %w) : (!s, !p16x16) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(@w) loops=<1 items> source=16=16:1 period=16 target=16=16:1 period=16 lanes=32 : [16, 512]
// %3 = logical.linear_transform(%1, %2) steps=<16 items>
// func.return(%3)
// plan: rotations 6, products 1, plaintext products 16, rescales 2, levels 2, bootstraps 0, rotation keys 4, N 2^12, proved
