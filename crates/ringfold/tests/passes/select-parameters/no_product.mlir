// A sum needs no level and no key.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8) -> !s {
  %z = "fhelium_semantic.add"(%x, %y) : (!s8, !s8) -> !s
  return %z : !s
}
// expected:
// %2 = ckks.add(%0, %1) : [8]
// func.return(%2)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
