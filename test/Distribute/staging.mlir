// RUN: lanewise-opt %s --lanewise-import --lanewise-tile="target=nvidia schedule=tile=64x64x16,threads=256" \
// RUN:   --lanewise-outline --lanewise-distribute="target=nvidia" | FileCheck %s

// Each of 256 threads copies one native vector of each operand, into rows that
// are 16 bytes longer than the tile's. It reads them a step ahead. Two barriers
// a step are enough.

// CHECK-DAG:  memref.reinterpret_cast {{.*}} to memref<64x20xf32>
// CHECK-DAG:  memref.reinterpret_cast {{.*}} to memref<16x68xf32>
// CHECK:      scf.for
// CHECK-NOT:    vector.load
// CHECK:        gpu.barrier
// CHECK-NOT:    gpu.barrier
// CHECK:        vector.store {{.*}} : memref<64x20xf32>, vector<4xf32>
// CHECK-NOT:    gpu.barrier
// CHECK:        vector.store {{.*}} : memref<16x68xf32>, vector<4xf32>
// CHECK-NEXT:   gpu.barrier
// CHECK-NOT:    gpu.barrier
// CHECK-COUNT-2: vector.load {{.*}} : memref<128x128xf32{{.*}}>, vector<4xf32>
// CHECK-NOT:    gpu.barrier
// CHECK-COUNT-64: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT:   scf.yield
func.func @main(%a: memref<128x128xf32>, %b: memref<128x128xf32>, %c: memref<128x128xf32>) {
  linalg.matmul ins(%a, %b : memref<128x128xf32>, memref<128x128xf32>) outs(%c : memref<128x128xf32>)
  return
}
