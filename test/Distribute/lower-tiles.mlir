// RUN: lanewise-opt %s --lanewise-lower-tiles=target=nvidia-ampere | FileCheck %s

// Each thread gets its own elements, or its subgroup's matrices.

// CHECK-NOT: lanewise.tile_program

#runs = #lanewise.layout<"128 = 32@1 * 4">
#grid = #lanewise.layout<"2 = 2 down, 1 = 1 across; 16x16 f32">
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<128xf32>, %c: memref<32x16xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      // CHECK: gpu.lane_id
      // CHECK: vector.load {{.*}} vector<4xf32>
      // CHECK: math.absf {{.*}} vector<4xf32>
      // CHECK: vector.store {{.*}} vector<4xf32>
      %v = vector.load %x[%c0] {lanewise.layout = #runs} : memref<128xf32>, vector<128xf32>
      %size = math.absf %v {lanewise.layout = #runs} : vector<128xf32>
      vector.store %size, %x[%c0] {lanewise.space = #runs} : memref<128xf32>, vector<128xf32>
      // CHECK:         lanewise.matrix_splat {{.*}} !lanewise.matrix<16x16xf32, accumulator>
      // CHECK-COUNT-2: lanewise.matrix_write
      %ones = arith.constant {lanewise.layout = #grid} dense<1.0> : vector<32x16xf32>
      vector.store %ones, %c[%c0, %c0] {lanewise.space = #grid} : memref<32x16xf32>, vector<32x16xf32>
      gpu.return
    }
  }
  func.func @main(%x: memref<128xf32>, %c: memref<32x16xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<128xf32>, %c : memref<32x16xf32>)
    return
  }
}
