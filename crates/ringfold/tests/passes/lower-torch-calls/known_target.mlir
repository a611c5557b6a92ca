// A call of a known target on a secret becomes its operation.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "torch.call"(%x) {fhelium.call.target = "torch.neg"} : (!s4) -> !s
  return %y : !s
}
// expected:
// %1 = semantic.negate(%0)
// func.return(%1)
