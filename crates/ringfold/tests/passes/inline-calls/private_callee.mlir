// A private callee is copied in and dropped.
func.func private @twice(%a: f64) -> f64 {
  %b = arith.addf %a, %a : f64
  return %b : f64
}
func.func @main(%x: f64) -> f64 {
  %y = func.call @twice(%x) : (f64) -> f64
  return %y : f64
}
// expected:
// %1 = arith.addf(%0, %0)
// func.return(%1)
