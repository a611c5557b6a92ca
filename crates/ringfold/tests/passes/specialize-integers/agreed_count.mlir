// An integer that is 2 in every example is fixed, so its loop can be flattened.
// examples: 2 2
!s = !fhelium_semantic.secret<{shape = [4]}>
func.func @main(%x: !s, %count: index) -> !s {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s) {
    %y = "fhelium_semantic.add"(%h, %h) : (!s, !s) -> !s
    scf.yield %y : !s
  }
  return %end : !s
}
// expected:
// %0 = arith.constant() value=2 : index
// %1 = arith.constant() value=0 : index
// %2 = arith.constant() value=1 : index
// %4 = scf.for(%1, %0, %2, %3) : [4]
// %6 = semantic.add(%5, %5) : [4]
// scf.yield(%6)
// func.return(%4)
// plan: rotations 0, products 0, plaintext products 0, rescales 0, levels 0, bootstraps 0, rotation keys 0, N 2^11, proved
