// An unknown target stays for a handler.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "torch.call"(%x) {fhelium.call.target = "acme.scale"} : (!s4) -> !s
  return %y : !s
}
// expected:
// %1 = torch.call(%0) fhelium.call.target=acme.scale
// func.return(%1)
