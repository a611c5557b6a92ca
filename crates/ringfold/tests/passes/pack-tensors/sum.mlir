// A sum of 64 takes 6 rolls and no level.
// range: -1 1
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s64) -> !s {
  %s = "fhelium_semantic.multiply"(%x, %x) : (!s64, !s64) -> !s
  %y = "ringfold_tensor.sum"(%s) : (!s) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_encrypted(%0, %0)
// %2 = logical.roll.encrypted(%1) shift=1
// %3 = logical.add.encrypted_encrypted(%1, %2)
// %4 = logical.roll.encrypted(%3) shift=2
// %5 = logical.add.encrypted_encrypted(%3, %4)
// %6 = logical.roll.encrypted(%5) shift=4
// %7 = logical.add.encrypted_encrypted(%5, %6)
// %8 = logical.roll.encrypted(%7) shift=8
// %9 = logical.add.encrypted_encrypted(%7, %8)
// %10 = logical.roll.encrypted(%9) shift=16
// %11 = logical.add.encrypted_encrypted(%9, %10)
// %12 = logical.roll.encrypted(%11) shift=32
// %13 = logical.add.encrypted_encrypted(%11, %12) ringfold.period=1 : []
// func.return(%13)
// plan: rotations 9, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 3, N 2^12, proved
