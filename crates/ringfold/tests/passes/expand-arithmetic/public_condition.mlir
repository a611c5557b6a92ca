// A choice by a public condition multiplies by 1 or 0.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p4 = !fhelium_semantic.public<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4, %c: !p4) -> !s {
  %half = "fhelium.constant"() {fhelium.literal = "0.5"} : () -> !p
  %y = "ringfold_tensor.where"(%c, %x, %half) : (!p4, !s4, !p) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.where(%0, 1.0, 0.0) : [4]
// %3 = semantic.multiply(%2, %1) : [4]
// %4 = tensor.where(%0, 0.0, 5.000e-1) : [4]
// %5 = semantic.add(%3, %4) : [4]
// func.return(%5)
