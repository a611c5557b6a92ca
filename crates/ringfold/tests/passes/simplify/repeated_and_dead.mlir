// A repeated product is computed once, and an unused one not at all.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4, %y: !s4) -> !s {
  %a = "fhelium_semantic.multiply"(%x, %y) : (!s4, !s4) -> !s
  %b = "fhelium_semantic.multiply"(%y, %x) : (!s4, !s4) -> !s
  %u = "fhelium_semantic.multiply"(%x, %x) : (!s4, !s4) -> !s
  %c = "fhelium_semantic.add"(%a, %b) : (!s, !s) -> !s
  return %c : !s
}
// expected:
// %2 = semantic.multiply(%0, %1)
// %3 = semantic.add(%2, %2)
// func.return(%3)
