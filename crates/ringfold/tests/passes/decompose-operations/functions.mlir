// A logarithm in another base is a logarithm. An arctangent is fitted as it is.
// range: 1 4
!s4 = !fhelium_semantic.secret<{shape = [4]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4) -> !s {
  %a = "ringfold_tensor.function"(%x) {name = "log2"} : (!s4) -> !s
  %y = "ringfold_tensor.function"(%a) {name = "arctan"} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.log(%0) : [4]
// %2 = semantic.multiply(%1, 1.443e0) : [4]
// %3 = tensor.function(%2) name=arctan
// func.return(%3)
// plan: rotations 0, products 7, plaintext products 0, rescales 13, levels 8, bootstraps 0, rotation keys 0, N 2^14, proved
