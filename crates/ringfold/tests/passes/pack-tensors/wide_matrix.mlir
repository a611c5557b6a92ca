// A wide matrix takes as many diagonals as it has rows, and a fold.
// range: -1 1
!s256 = !fhelium_semantic.secret<{shape = [256]}>
!s = !fhelium_semantic.secret<{}>
!p4x256 = !fhelium_semantic.public<{shape = [4, 256]}>
func.func @main(%x: !s256) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s256, !s256) -> !s
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p4x256
  %y = "ringfold_tensor.linear"(%s, %w) : (!s, !p4x256) -> !s
  return %y : !s
}
// expected:
// func.return 1, logical.add.encrypted_encrypted 6, logical.linear_transform 1, logical.multiply.encrypted_encrypted 1, logical.roll.encrypted 6
// tiles.diagonals 1
// plan: rotations 12, products 1, plaintext products 4, rescales 2, levels 2, bootstraps 0, rotation keys 4, N 2^13, proved
