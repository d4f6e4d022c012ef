// RUN: lanewise-opt %s --lanewise-legalize-vectors -o %t
// RUN: FileCheck %s --check-prefix=IR --implicit-check-not='vector<2x3' --implicit-check-not='vector<6x' < %t
// RUN: mlir-opt %t --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | mlir-runner -e main --entry-point-result=void --shared-libs=/usr/lib/llvm-22/lib/libmlir_c_runner_utils.so \
// RUN:   | FileCheck %s

// An affine loop carries its vector in pieces, and printing gives the same text.

// IR: scf.for {{.*}} -> (vector<4xf32>, vector<2xf32>)
// CHECK:      ( ( 4, 8, 12 ), ( 16, 20, 24 ) )
// CHECK-NEXT: ( 1, 1, 1, 1, 0, 0 )
func.func @main() {
  %start = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : vector<2x3xf32>
  %sum = affine.for %i = 0 to 2 iter_args(%v = %start) -> vector<2x3xf32> {
    %twice = arith.addf %v, %v : vector<2x3xf32>
    affine.yield %twice : vector<2x3xf32>
  }
  vector.print %sum : vector<2x3xf32>
  %mask = vector.constant_mask [4] : vector<6xi1>
  vector.print %mask : vector<6xi1>
  return
}
