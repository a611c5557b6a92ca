// A tolerance under the precision of floats is refused.
// range: -1 1
// tolerance: 1e-30
!s8 = !fhelium_semantic.secret<{shape = [8]}>
!s = !fhelium_semantic.secret<{}>
func.func @main(%x: !s8) -> !s {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!s8, !s8) -> !s
  return %y : !s
}
// expected:
// error: a tolerance of 1e-30 cannot be met: the most noise comes from the encryption of the input. The best that can be is 1.719e-14
