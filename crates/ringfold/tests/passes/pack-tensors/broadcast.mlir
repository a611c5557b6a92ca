// A mean and its broadcast are one transform.
// range: -1 1
!s4x8 = !fhelium_semantic.secret<{shape = [4, 8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x8) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s4x8, !s4x8) -> !s
  %m = "ringfold_tensor.mean"(%s) {axes = [1], keepdims = true} : (!s) -> !s
  %y = "fhelium_semantic.multiply"(%s, %m) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = tiles.diagonals(1.0) loops=<1 items> source=32=32:1 period=32 target=32=32:1 period=32 factor=1.250e-1 : [15, 8]
// %3 = logical.linear_transform(%1, %2) steps=<15 items>
// %4 = logical.multiply.encrypted_encrypted(%1, %3) : [4, 8]
// func.return(%4)
// plan: rotations 6, products 2, plaintext products 15, rescales 4, levels 3, bootstraps 0, rotation keys 5, N 2^13, proved
