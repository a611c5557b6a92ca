// Two masks are added, on either side of a reshape.
// examples: -1 1
!s4x4 = !fhelium_semantic.secret<{shape = [4, 4]}>
!p = !fhelium_semantic.public<{}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s4x4) -> !s {
  %seen = "fhelium.constant"() {fhelium.literal = "[[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]"} : () -> !p
  %one = "fhelium.constant"() {fhelium.literal = "1"} : () -> !p
  %lowest = "fhelium.constant"() {fhelium.literal = "-3.4028234663852886e38"} : () -> !p
  %padding = "fhelium.constant"() {fhelium.literal = "[0, 0, 0, -1e9]"} : () -> !p
  %hidden = "fhelium_semantic.subtract"(%one, %seen) : (!p, !p) -> !p
  %mask = "fhelium_semantic.multiply"(%hidden, %lowest) : (!p, !p) -> !p
  %a = "fhelium_semantic.add"(%x, %mask) : (!s4x4, !p) -> !s
  %b = "ringfold_tensor.reshape"(%a) {shape = [2, 2, 4]} : (!s) -> !s
  %c = "fhelium_semantic.add"(%b, %padding) : (!s, !p) -> !s
  %y = "ringfold_tensor.softmax"(%c) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = tensor.reshape(%0) shape=[2, 2, 4] : [2, 2, 4]
// %2 = tensor.softmax(%1, @constant) : [2, 2, 4]
// func.return(%2)
// plan: rotations 9, products 16, plaintext products 9, rescales 26, levels 11, bootstraps 0, rotation keys 2, N 2^14, measured
