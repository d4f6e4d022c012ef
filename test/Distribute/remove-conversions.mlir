// RUN: lanewise-opt %s --lanewise-remove-conversions=target=nvidia-ampere | FileCheck %s

// A provisional load is made in the layout that is asked for, and two conversions cancel.

#runs = #lanewise.layout<"128 = 32@1 * 4">
#spread = #lanewise.layout<"128 = 4 * 32@1">
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<128xf32>, %y: memref<128xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      // CHECK:      %[[X:.*]] = vector.load {{.*}} {lanewise.layout = #lanewise.layout<"128 = 4 * 32@1">}
      // CHECK-NEXT: %[[Y:.*]] = arith.negf %[[X]]
      // CHECK-NEXT: vector.store %[[Y]]
      %load = vector.load %x[%c0] {lanewise.layout = #runs, lanewise.provisional = true}
          : memref<128xf32>, vector<128xf32>
      %spread = lanewise.convert %load {lanewise.layout = #spread} : vector<128xf32>
      %negative = arith.negf %spread {lanewise.layout = #spread} : vector<128xf32>
      %there = lanewise.convert %negative {lanewise.layout = #runs} : vector<128xf32>
      %back = lanewise.convert %there {lanewise.layout = #spread} : vector<128xf32>
      vector.store %back, %y[%c0] {lanewise.space = #spread} : memref<128xf32>, vector<128xf32>
      gpu.return
    }
  }
  func.func @main(%x: memref<128xf32>, %y: memref<128xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<128xf32>, %y : memref<128xf32>)
    return
  }
}
