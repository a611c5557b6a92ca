// A version 0.1 rotation takes its key as an operand.
!e = !fhelium.encrypted<{}>
func.func @main(%x: !e) -> !e {
  %y = "fhelium.ckks.rotate"(%x) {shift = -2} : (!e) -> !e
  return %y : !e
}
// expected:
// %1 = ckks.rotate(%0, @rotation-key:-2)
// func.return(%1)
