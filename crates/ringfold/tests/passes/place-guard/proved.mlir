// An interval that the bounds prove needs no guard.
// range: -1 1
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "ringfold_tensor.tanh"(%x) : (!s8) -> !s
  return %y : !s
}
// expected:
// %1 = ckks.multiply_scalar(%0) scalar=9.697e-1 ringfold.unplaced=true
// %2 = ckks.multiply_scalar(%1) scalar=-1.171e-1 ringfold.unplaced=true ringfold.interval=<2 items> : [8]
// %3 = ckks.multiply(%1, %1) ringfold.unplaced=true : [8]
// %4 = ckks.multiply_integer_scalar(%3) scalar=2 ringfold.unplaced=true : [8]
// %5 = ckks.add_scalar(%4) scalar=-1.000000e+00 ringfold.unplaced=true : [8]
// %6 = ckks.multiply(%2, %5) ringfold.unplaced=true : [8]
// %7 = ckks.multiply_scalar(%1) scalar=8.864e-1 ringfold.unplaced=true : [8]
// %8 = ckks.add(%6, %7) ringfold.unplaced=true : [8]
// func.return(%8)
// plan: rotations 0, products 2, plaintext products 0, rescales 4, levels 3, bootstraps 0, rotation keys 0, N 2^13, proved
