// A pure operation with no user goes. An unknown one may have effects.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s4 {
  %a = "fhelium_semantic.negate"(%x) : (!s4) -> !s
  %b = "acme.log"(%x) : (!s4) -> !s
  return %x : !s4
}
// expected:
// %1 = acme.log(%0)
// func.return(%0)
