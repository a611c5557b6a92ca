// A roll by 2 is two rolls by 1, whose key is held.
// range: -1 1
!s16 = !fhelium_semantic.secret<{shape = [16]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s16) -> !s {
  %a = "fhelium_semantic.roll"(%x) {shift = 1} : (!s16) -> !s
  %b = "fhelium_semantic.multiply"(%a, %x) : (!s, !s16) -> !s
  %c = "fhelium_semantic.roll"(%b) {shift = 2} : (!s) -> !s
  %d = "fhelium_semantic.multiply"(%c, %b) : (!s, !s) -> !s
  %e = "fhelium_semantic.roll"(%d) {shift = 3} : (!s) -> !s
  %y = "fhelium_semantic.multiply"(%e, %d) : (!s, !s) -> !s
  return %y : !s
}
// expected:
// %1 = ckks.rotate(%0, @rotation-key:1) ringfold.unplaced=true
// %2 = ckks.multiply(%1, %0) ringfold.unplaced=true
// %3 = ckks.rotate(%2, @rotation-key:1) ringfold.unplaced=true
// %4 = ckks.rotate(%3, @rotation-key:1) ringfold.unplaced=true
// %5 = ckks.multiply(%4, %2) ringfold.unplaced=true
// %6 = ckks.rotate(%5, @rotation-key:3) ringfold.unplaced=true
// %7 = ckks.multiply(%6, %5) ringfold.unplaced=true : [16]
// func.return(%7)
// plan: rotations 4, products 3, plaintext products 0, rescales 3, levels 3, bootstraps 0, rotation keys 2, N 2^13, proved
