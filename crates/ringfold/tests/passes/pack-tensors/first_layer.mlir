// The client replicates an input, which saves the first layer its baby steps.
// range: -1 1
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!p16x64 = !fhelium_semantic.public<{shape = [16, 64]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s64) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p16x64
  %y = "ringfold_tensor.linear"(%x, %w) : (!s64, !p16x64) -> !s
  return %y : !s
}
// expected:
// func.return 1, logical.add.encrypted_encrypted 6, logical.linear_transform 1, logical.roll.encrypted 6, tiles.diagonals 1
// plan: rotations 9, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 3, N 2^12, proved
