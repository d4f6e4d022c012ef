// RUN: lanewise-opt %s --lanewise-import --lanewise-tile --verify-diagnostics

// expected-error @below {{the target 'baseline' has no f64}}
func.func @main(%x: tensor<4xf64>) {
  return
}
