// A roll of a tensor without padding is one rotation.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s16, !s16) -> !s
  %r = "fhelium_semantic.roll"(%s) {shift = 3} : (!s) -> !s
  %y = "fhelium_semantic.multiply"(%r, %s) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = logical.roll.encrypted(%1) shift=3
// %3 = logical.multiply.encrypted_encrypted(%2, %1) : [16]
// func.return(%3)
// plan: rotations 1, products 2, plaintext products 0, rescales 2, levels 2, bootstraps 0, rotation keys 1, N 2^12, proved
