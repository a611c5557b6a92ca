// Arithmetic on literals is done at compile time.
// passes: fold-constants,eliminate-dead-values
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %a = "fhelium.constant"() {fhelium.literal = "0.5"} : () -> !p
  %b = "fhelium_semantic.multiply"(%a, %a) : (!p, !p) -> !p
  %y = "fhelium_semantic.add"(%x, %b) : (!s4, !p) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.add(%0, 2.500e-1)
// func.return(%1)
