// A branch on an argument is refused.
func.func @main(%c: i1, %a: f64, %b: f64) -> f64 {
  %y = scf.if %c -> (f64) { scf.yield %a : f64 } else { scf.yield %b : f64 }
  return %y : f64
}
// expected:
// error: scf.if: its condition is not known at compile time: it depends on %c (argument 0 of @main)
