// A slice that is a result leaves its elements where they are.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s16, !s16) -> !s
  %y = "ringfold_tensor.slice"(%s) {axis = 0, start = 4, stop = 12} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = logical.multiply.encrypted_public(%1, @slots)
// func.return(%2)
// plan: rotations 0, products 1, plaintext products 1, rescales 2, levels 2, bootstraps 0, rotation keys 0, N 2^12, proved
