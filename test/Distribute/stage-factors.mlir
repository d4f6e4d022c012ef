// RUN: lanewise-opt %s --lanewise-stage-factors=target=nvidia-ampere | FileCheck %s

// A product gets a subgroup for each 2x2 matrices. Its factors are copied while still narrow,
// into rows of an odd number of 16-byte words.

// CHECK: known_block_size = array<i32: 128, 1, 1>

#product = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%a: memref<64x64xf16>, %c: memref<64x64xf32>)
        kernel attributes {lanewise.tile_program} {
      %c0 = arith.constant 0 : index
      // CHECK: %[[L:.*]] = vector.load {{.*}} vector<64x32xf16>
      // CHECK: %[[R:.*]] = vector.load {{.*}} vector<32x64xf16>
      %l = vector.load %a[%c0, %c0] : memref<64x64xf16>, vector<64x32xf16>
      %r = vector.load %a[%c0, %c0] : memref<64x64xf16>, vector<32x64xf16>
      %left = arith.extf %l : vector<64x32xf16> to vector<64x32xf32>
      %right = arith.extf %r : vector<32x64xf16> to vector<32x64xf32>
      %zeros = arith.constant dense<0.0> : vector<64x64xf32>
      // CHECK: lanewise.stage %[[L]] into %[[A:.*]] : vector<64x32xf16>, memref<64x40xf16>
      // CHECK: lanewise.stage %[[R]] into %[[B:.*]] : vector<32x64xf16>, memref<32x72xf16>
      // CHECK: vector.transfer_read %[[A]]
      // CHECK: vector.transfer_read %[[B]]
      // CHECK: vector.contract
      %sum = vector.contract #product %left, %right, %zeros
          : vector<64x32xf32>, vector<32x64xf32> into vector<64x64xf32>
      vector.store %sum, %c[%c0, %c0] : memref<64x64xf32>, vector<64x64xf32>
      gpu.return
    }
  }
  func.func @main(%a: memref<64x64xf16>, %c: memref<64x64xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%a : memref<64x64xf16>, %c : memref<64x64xf32>)
    return
  }
}
