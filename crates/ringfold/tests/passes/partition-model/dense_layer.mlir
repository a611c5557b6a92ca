// Two ranks share the diagonals of a large layer.
// range: -1 1
!s = !fhelium_semantic.secret<{}>
!s512 = !fhelium_semantic.secret<{shape = [512]}>
!w = !fhelium_semantic.public<{shape = [512, 512]}>
builtin.module attributes {ringfold.ranks = 2} {
  func.func @main(%x: !s512) -> !s {
    %w = "fhelium.material.ref"() {symbol = "w"} : () -> !w
    %s = "fhelium_semantic.multiply"(%x, %x) : (!s512, !s512) -> !s
    %y = "ringfold_tensor.linear"(%s, %w) : (!s, !w) -> !s
    return %y : !s
  }
}
// expected:
// ckks.add 1, ckks.linear_transform 2, ckks.multiply 1, ckks.relinearize 1, ckks.rescale 2
// dist.receive 2, dist.send 2, fhelium.resource.ref 2, func.func 1, func.return 2
// plan: rotations 46, products 1, plaintext products 512, rescales 2, levels 2, bootstraps 0, rotation keys 16, N 2^12, measured
