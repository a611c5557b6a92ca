// The client replicates an input, which saves the first layer its baby steps.
// range: -1 1
!s64 = !fhelium_semantic.secret<{shape = [64]}>
!p16x64 = !fhelium_semantic.public<{shape = [16, 64]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s64) -> !s {
  %w = "fhelium.material.ref"() {symbol = "w"} : () -> !p16x64
  %y = "ringfold_tensor.linear"(%x, %w) : (!s64, !p16x64) -> !s
  return %y : !s
}
// expected:
// %1 = logical.multiply.encrypted_public(%0, @slots)
// %2 = logical.roll.encrypted(%1) shift=16
// %3 = logical.add.encrypted_encrypted(%1, %2)
// %4 = logical.roll.encrypted(%3) shift=32
// %5 = logical.add.encrypted_encrypted(%3, %4)
// %6 = logical.roll.encrypted(%5) shift=64
// %7 = logical.add.encrypted_encrypted(%5, %6)
// %8 = logical.roll.encrypted(%7) shift=128
// %9 = logical.add.encrypted_encrypted(%7, %8)
// %10 = logical.roll.encrypted(%9) shift=256
// %11 = logical.add.encrypted_encrypted(%9, %10)
// %12 = logical.roll.encrypted(%11) shift=512
// %13 = logical.add.encrypted_encrypted(%11, %12) ringfold.period=16 : [16]
// func.return(%13)
// plan: rotations 9, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 3, N 2^12, proved
