// A gate that is used twice stays.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %gate = "ringfold_tensor.sigmoid"(%x) : (!s4) -> !s
  %p = "fhelium_semantic.multiply"(%x, %gate) : (!s4, !s) -> !s
  %y = "fhelium_semantic.add"(%p, %gate) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.sigmoid(%0)
// %2 = semantic.multiply(%0, %1)
// %3 = semantic.add(%2, %1)
// func.return(%3)
