// Layers with a tanh, whose interval bounds what is bootstrapped.
// examples: -1 1
// levels: 8
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8x8 = !fhelium_semantic.public<{shape = [8, 8]}>
func.func @main(%x: !s8) -> !s8 {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8x8
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 4 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s8) {
    %a = "ringfold_tensor.linear"(%h, %w) : (!s8, !p8x8) -> !s8
    %r = "ringfold_tensor.tanh"(%a) : (!s8) -> !s8
    scf.yield %r : !s8
  }
  return %end : !s8
}
// expected:
// ckks.bootstrap 2, func.return 1, logical.add.encrypted_encrypted 3, logical.linear_transform 4, logical.roll.encrypted 3
// tensor.polynomial 4, tiles.diagonals 4
// plan: rotations 16, products 33, plaintext products 25, rescales 44, levels 8, bootstraps 2, rotation keys 6, N 2^9, measured
