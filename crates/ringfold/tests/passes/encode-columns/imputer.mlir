// A fill for a missing value is a multiple of its flag, and takes no product of secrets.
// examples: -1 1
!x = !fhelium_semantic.secret<{shape = [2]}>
module attributes {ringfold.table = "{\"columns\": [{\"takes_missing\": true}, {}]}"} {
  func.func @main(%x: !x) -> !x {
    %fill = arith.constant dense<[0.3, 0.7]> : tensor<2xf64>
    %missing = "ringfold_tensor.is_nan"(%x) : (!x) -> !x
    %y = "ringfold_tensor.where"(%missing, %fill, %x) : (!x, tensor<2xf64>, !x) -> !x
    return %y : !x
  }
}
// expected:
// %1 = tensor.concatenate(%0) : [2]
// %2 = tensor.gather(%1, @constant) : [2]
// %3 = tensor.replace_nan(%2) ringfold.encodes=true : [2]
// %4 = tensor.gather(%1, @constant) : [1]
// %5 = tensor.is_nan(%4) : [1]
// %6 = tensor.concatenate(%5) ringfold.encodes=true : [1]
// %7 = tensor.linear_map(%6, @constant, @constant, @constant) shape=[2] : [2]
// %8 = semantic.add(%7, @constant) : [2]
// %9 = tensor.gather(%3, @constant) : [2]
// %10 = semantic.add(%9, %8) : [2]
// func.return(%10)
// plan: rotations 0, products 0, plaintext products 1, rescales 1, levels 1, bootstraps 0, rotation keys 0, N 2^11, proved
