// A loop with constant bounds becomes one block.
!s4 = !fhelium_semantic.secret<{shape = [4]}>
func.func @main(%x: !s4) -> !s4 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 3 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s4) {
    %y = "fhelium_semantic.multiply"(%h, %x) : (!s4, !s4) -> !s4
    scf.yield %y : !s4
  }
  return %end : !s4
}
// expected:
// %1 = semantic.multiply(%0, %0) : [4]
// %2 = semantic.multiply(%1, %0) : [4]
// %3 = semantic.multiply(%2, %0) : [4]
// func.return(%3)
