// RUN: lanewise-opt %s --lanewise-import --lanewise-bufferize --lanewise-scalarize --lanewise-fuse \
// RUN:   --lanewise-vectorize="target=nvidia schedule=tile=64x32x16" | FileCheck %s

// The fill and the epilogue join the product's loop nest, and only the result
// reaches memory. The dimension that the tile divides needs no check.

// CHECK:      scf.forall ({{.*}}) in (2, 2)
// CHECK:        scf.for {{.*}} iter_args({{.*}}) -> (vector<64x32xf32>)
// CHECK:          vector.transfer_read {{.*}} {in_bounds = [false, true]} : memref<100x48xf16{{.*}}>, vector<64x16xf16>
// CHECK:          vector.transfer_read {{.*}} {in_bounds = [true, true]} : memref<48x64xf16{{.*}}>, vector<16x32xf16>
// CHECK:          vector.contract
// CHECK:        math.absf {{.*}} : vector<64x32xf32>
// CHECK:        vector.transfer_write
// CHECK-NOT:  vector.transfer_write
func.func @main(%a: tensor<100x48xf16>, %b: tensor<48x64xf16>) -> tensor<100x64xf32> {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : tensor<100x64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%room : tensor<100x64xf32>) -> tensor<100x64xf32>
  %c = linalg.matmul ins(%a, %b : tensor<100x48xf16>, tensor<48x64xf16>)
      outs(%zeros : tensor<100x64xf32>) -> tensor<100x64xf32>
  %d = math.absf %c : tensor<100x64xf32>
  return %d : tensor<100x64xf32>
}
