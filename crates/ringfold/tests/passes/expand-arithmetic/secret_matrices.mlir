// A product of two secret matrices takes one product of ciphertexts.
// range: -1 1
!s4x4 = !fhelium_semantic.secret<{shape = [4, 4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x4, %y: !s4x4) -> !s {
  %z = "ringfold_tensor.matmul"(%x, %y) : (!s4x4, !s4x4) -> !s
  return %z : !s
}
// expected:
// %1 = tensor.reshape(%0) shape=[1, 4, 4] : [1, 4, 4]
// %3 = tensor.reshape(%2) shape=[1, 4, 4] : [1, 4, 4]
// %4 = tensor.matmul(%1, %3) : [1, 4, 4]
// %5 = tensor.reshape(%4) shape=[4, 4] : [4, 4]
// func.return(%5)
// plan: rotations 3, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 1, N 2^12, proved
