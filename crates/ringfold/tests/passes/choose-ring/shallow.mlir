// One product fits the smallest secure ring.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!s8, !s8) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, %0) : [8]
// func.return(%1)
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
