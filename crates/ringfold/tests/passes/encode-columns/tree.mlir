// Two cells behind a rounding to 32 bits, and a tree of three splits: 8 digits, and no sign.
// examples: -1 1
!x = !fhelium_semantic.secret<{shape = [2]}>
!y = !fhelium_semantic.secret<{shape = [1]}>
func.func @main(%x: !x) -> !y {
  %roots = arith.constant dense<[0.0]> : tensor<1xf64>
  %nodes = arith.constant dense<[[0.0, 0.25, 1.0, 2.0, 0.0], [1.0, -0.5, -1.0, -2.0, 0.0], [1.0, 0.5, -3.0, -4.0, 0.0]]> : tensor<3x5xf64>
  %leaves = arith.constant dense<[[1.0], [2.0], [3.0], [4.0]]> : tensor<4x1xf64>
  %single = "ringfold_tensor.round_single"(%x) : (!x) -> !x
  %y = "ringfold_tensor.tree_ensemble"(%single, %roots, %nodes, %leaves) : (!x, tensor<1xf64>, tensor<3x5xf64>, tensor<4x1xf64>) -> !y
  return %y : !y
}
// expected:
// func.return 1, semantic.add 6, semantic.multiply 5, semantic.roll 5, semantic.subtract 1
// tensor.concatenate 1, tensor.gather 1, tensor.linear_map 3, tensor.matmul 1, tensor.order_digits 1
// tensor.pad 1, tensor.permute 1, tensor.polynomial 1, tensor.reshape 2, tensor.slice 2
// plan: rotations 30, products 6, plaintext products 22, rescales 11, levels 8, bootstraps 0, rotation keys 9, N 2^14, measured
