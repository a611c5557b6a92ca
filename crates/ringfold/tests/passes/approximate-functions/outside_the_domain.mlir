// Declared bounds that hold a pole are refused.
// range: -1 2
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.reciprocal"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// error: reciprocal of a secret needs arguments of one sign, but its declared range is [-1, 2]
