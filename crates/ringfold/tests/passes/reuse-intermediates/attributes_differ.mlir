// Rolls merge only if their shifts agree.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> (!s, !s, !s) {
  %a = "fhelium_semantic.roll"(%x) {shift = 1} : (!s4) -> !s
  %b = "fhelium_semantic.roll"(%x) {shift = 1} : (!s4) -> !s
  %c = "fhelium_semantic.roll"(%x) {shift = 2} : (!s4) -> !s
  return %a, %b, %c : !s, !s, !s
}
// expected:
// %1 = semantic.roll(%0) shift=1
// %2 = semantic.roll(%0) shift=2
// func.return(%1, %1, %2)
