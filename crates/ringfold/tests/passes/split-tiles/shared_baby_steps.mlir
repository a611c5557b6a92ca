// Both tiles of the result read the same baby steps.
// range: -1 1
!x = !fhelium_semantic.secret<{shape = [16], layout = "16=16:1 period=16"}>
!y = !fhelium_semantic.secret<{shape = [32], layout = "32=2:t1,16:1 period=16"}>
!p = !fhelium_semantic.public<{shape = [32, 16]}>
func.func @main(%x: !x) -> !y {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p
  %y = "ringfold_tensor.matmul"(%w, %x) : (!p, !x) -> !y
  return %y : !y
}
// expected:
// ckks.add 6, ckks.diagonal_sums 2, ckks.hoisted_rotate_many 1, ckks.rescale 2, ckks.rotate 6
// func.return 1, tiles.diagonals 1
// plan: rotations 9, products 0, plaintext products 16, rescales 1, levels 1, bootstraps 0, rotation keys 4, N 2^12, proved
