// A whole power takes the least depth.
// range: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %five = "fhelium.constant"() {fhelium.literal = "5"} : () -> !p
  %y = "ringfold_tensor.power"(%x, %five) : (!s4, !p) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.multiply(%0, %0) : [4]
// %2 = semantic.multiply(%1, %1) : [4]
// %3 = semantic.multiply(%0, %2) : [4]
// func.return(%3)
// plan: rotations 0, products 3, plaintext products 0, rescales 4, levels 3, bootstraps 0, rotation keys 0, N 2^13, proved
