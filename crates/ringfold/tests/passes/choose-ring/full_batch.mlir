// A full batch takes the ring with real slots.
// range: -1 1
// batch: 2048
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!s4, !s4) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, %0) : [4]
// func.return(%1)
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
