// A run of two is not worth a region.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8, %y: !s8, %z: !s8) -> !s {
  %a = "fhelium_semantic.add"(%x, %y) : (!s8, !s8) -> !s
  %b = "fhelium_semantic.add"(%a, %z) : (!s, !s8) -> !s
  return %b : !s
}
// expected:
// %2 = ckks.add(%0, %1) : depth 0
// %4 = ckks.add(%2, %3) : depth 0
// func.return(%4)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
