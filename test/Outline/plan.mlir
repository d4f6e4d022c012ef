// RUN: lanewise-opt %s --lanewise-import --lanewise-tile --lanewise-outline | FileCheck %s

// The loop around the grid stays on the host, and its bound is read back.

// CHECK:      gpu.module @kernels
// CHECK:        gpu.func @kernel0
// CHECK:          memref.load
// CHECK:        gpu.func @kernel1
// CHECK:          gpu.block_id
// CHECK:          vector.store
// CHECK:      func.func @main
// CHECK:        gpu.launch_func @kernels::@kernel0
// CHECK:        %[[END:.*]] = memref.load
// CHECK:        scf.for %{{.*}} to %[[END]]
// CHECK-NOT:      vector
// CHECK:          gpu.launch_func @kernels::@kernel1
func.func @main(%m: memref<8x16xf32>, %rounds: memref<index>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.load %rounds[] : memref<index>
  scf.for %round = %c0 to %n step %c1 {
    scf.forall (%i) in (8) {
      %x = vector.load %m[%i, %c0] : memref<8x16xf32>, vector<16xf32>
      %y = arith.mulf %x, %x : vector<16xf32>
      vector.store %y, %m[%i, %c0] : memref<8x16xf32>, vector<16xf32>
    }
  }
  return
}
