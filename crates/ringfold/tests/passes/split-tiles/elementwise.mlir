// An element-wise operation is copied for each tile.
// range: -1 1
!x = !fhelium_semantic.secret<{shape = [32], layout = "32=2:t1,16:1 period=16"}>
!y = !fhelium_semantic.secret<{}>
func.func @main(%x: !x) -> !y {
  %y = "fhelium_semantic.multiply"(%x, %x) : (!x, !x) -> !y
  return %y : !y
}
// expected:
// %1 = ckks.multiply(%0, %0) : depth 0
// %2 = ckks.relinearize(%1, @relinearization-key) : depth 0
// %3 = ckks.rescale(%2) : depth 1
// %5 = ckks.multiply(%4, %4) : depth 0
// %6 = ckks.relinearize(%5, @relinearization-key) : depth 0
// %7 = ckks.rescale(%6) : depth 1
// func.return(%3, %7)
// plan: rotations 0, products 1, plaintext products 0, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^12, proved
