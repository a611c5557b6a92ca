// The last state of a recurrent layer is taken without a stack of them all.
// range: -1 1
// tolerance: 0.05
!s2x1x2 = !fhelium_semantic.secret<{shape = [2, 1, 2]}>
!p2x2 = !fhelium_semantic.public<{shape = [2, 2]}>
!p2 = !fhelium_semantic.public<{shape = [2]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s2x1x2) -> !s {
  %w = "fhelium.material.ref"() {symbol = "weight"} : () -> !p2x2
  %r = "fhelium.material.ref"() {symbol = "recurrence"} : () -> !p2x2
  %b = "fhelium.material.ref"() {symbol = "bias"} : () -> !p2
  %h = "fhelium.constant"() {fhelium.literal = "[[0, 0]]"} : () -> !p
  %all = "ringfold_tensor.recurrent"(%x, %w, %r, %b, %b, %h) {cell = "rnn"} : (!s2x1x2, !p2x2, !p2x2, !p2, !p2, !p) -> !s
  %y = "ringfold_tensor.slice"(%all) {axis = 0, start = -1} : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.linear(%0, @weight, @bias) : [2, 1, 2]
// %2 = tensor.slice(%1) axis=0 start=0 stop=1 : [1, 1, 2]
// %3 = tensor.reshape(%2) shape=[1, 2] : [1, 2]
// %4 = tensor.slice(%3) axis=1 start=0 stop=2 : [1, 2]
// %5 = semantic.add(%4, @constant) : [1, 2]
// %6 = tensor.tanh(%5) : [1, 2]
// %7 = tensor.slice(%1) axis=0 start=1 stop=2 : [1, 1, 2]
// %8 = tensor.reshape(%7) shape=[1, 2] : [1, 2]
// %9 = tensor.slice(%8) axis=1 start=0 stop=2 : [1, 2]
// %10 = tensor.linear(%6, @constant, @constant) : [1, 2]
// %11 = semantic.add(%9, %10) : [1, 2]
// %12 = tensor.tanh(%11) : [1, 2]
// %13 = tensor.stack(%12) : [1, 1, 2]
// func.return(%13)
// plan: rotations 3, products 6, plaintext products 5, rescales 12, levels 8, bootstraps 0, rotation keys 3, N 2^14, proved
