// The shortcut of a residual block needs no bootstrap of its own.
// examples: -0.5 0.5
// levels: 7
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p8x8 = !fhelium_semantic.public<{shape = [8, 8]}>
func.func @main(%x: !s8) -> !s8 {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p8x8
  %v = "fhelium.material.ref"() {symbol = "v"} : () -> !p8x8
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 4 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s8) {
    %a = "ringfold_tensor.linear"(%h, %w) : (!s8, !p8x8) -> !s8
    %b = "fhelium_semantic.multiply"(%a, %a) : (!s8, !s8) -> !s8
    %c = "ringfold_tensor.linear"(%b, %v) : (!s8, !p8x8) -> !s8
    %r = "fhelium_semantic.add"(%h, %c) : (!s8, !s8) -> !s8
    scf.yield %r : !s8
  }
  return %end : !s8
}
// expected:
// ckks.bootstrap 1, func.return 1, logical.add.encrypted_encrypted 4, logical.linear_transform 8, logical.multiply.encrypted_encrypted 4
// logical.multiply.encrypted_public 2, tiles.diagonals 8
// plan: rotations 32, products 8, plaintext products 64, rescales 18, levels 7, bootstraps 1, rotation keys 4, N 2^9, measured
