// Each trip gets a copy of the body.
// passes: unroll-loops,eliminate-dead-values
!s4 = !fhelium_semantic.secret<{shape = [4]}>
func.func @main(%x: !s4) -> !s4 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.constant 2 : index
  %end = scf.for %i = %zero to %count step %one iter_args(%h = %x) -> (!s4) {
    %y = "fhelium_semantic.negate"(%h) : (!s4) -> !s4
    scf.yield %y : !s4
  }
  return %end : !s4
}
// expected:
// %1 = semantic.negate(%0) : [4]
// %2 = semantic.negate(%1) : [4]
// func.return(%2)
