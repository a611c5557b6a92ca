// Examples whose results are not finite are refused.
// examples: -1 1
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %y = "ringfold_tensor.log"(%x) : (!s4) -> !s
  return %y : !s
}
// expected:
// error: ringfold_tensor.log: gives NaN on an example; every value must be finite
