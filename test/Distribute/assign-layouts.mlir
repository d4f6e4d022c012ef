// RUN: lanewise-opt %s --lanewise-assign-layouts=target=nvidia-ampere | FileCheck %s

// A product is placed in matrices, and so is what follows it. A load starts out on lanes, and is
// converted for each use.

#product = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                   affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]}
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%a: memref<32x32xf16>, %c: memref<32x32xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      // CHECK: %[[X:.*]] = vector.load {{.*}}layout = #lanewise.layout<"32 = 8 * 4@8, 32 = 8@1 * 4">, lanewise.provisional
      %x = vector.load %a[%c0, %c0] : memref<32x32xf16>, vector<32x32xf16>
      %wide = arith.extf %x : vector<32x32xf16> to vector<32x32xf32>
      %zeros = arith.constant dense<0.0> : vector<32x32xf32>
      // CHECK: lanewise.convert %[[X]] {{.*}}; 16x16 left">}
      // CHECK: lanewise.convert %[[X]] {{.*}}; 16x16 right">}
      // CHECK: vector.contract {{.*}}layout = #lanewise.layout<"2 = 2 down, 2 = 2 across; 16x16 f32">
      %sum = vector.contract #product %wide, %wide, %zeros
          : vector<32x32xf32>, vector<32x32xf32> into vector<32x32xf32>
      // CHECK-NEXT: math.tanh {{.*}}; 16x16 f32">}
      // CHECK-NEXT: vector.store {{.*}}space = #lanewise.layout<"2 = 2 down, 2 = 2 across; 16x16 f32">
      %active = math.tanh %sum : vector<32x32xf32>
      vector.store %active, %c[%c0, %c0] : memref<32x32xf32>, vector<32x32xf32>
      gpu.return
    }
  }
  func.func @main(%a: memref<32x32xf16>, %c: memref<32x32xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%a : memref<32x32xf16>, %c : memref<32x32xf32>)
    return
  }
}
