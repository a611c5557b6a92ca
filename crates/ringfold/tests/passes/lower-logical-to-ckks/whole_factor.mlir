// A whole factor takes no level.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %c = "fhelium.constant"() {fhelium.literal = "3"} : () -> !p
  %y = "fhelium_semantic.multiply"(%x, %c) : (!s8, !p) -> !s
  return %y : !s
}
// expected:
// %1 = ckks.multiply_integer_scalar(%0) scalar=3 ringfold.unplaced=true : [8]
// func.return(%1)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
