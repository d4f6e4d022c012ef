// RUN: lanewise-opt %s --lanewise-allocate=target=nvidia-ampere | FileCheck %s

// Allocations that are never live together share their bytes.

// CHECK: %[[POOL:.*]] = memref.alloca() : memref<1024xi8, #gpu.address_space<workgroup>>

#runs = #lanewise.layout<"128 = 32@1 * 4">
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<128xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      %v = vector.load %x[%c0] {lanewise.layout = #runs} : memref<128xf32>, vector<128xf32>
      // CHECK: memref.view %[[POOL]][%c0
      // CHECK: memref.view %[[POOL]][%c512
      // CHECK: memref.view %[[POOL]][%c512
      %always = memref.alloca() : memref<128xf32>
      %early = memref.alloca() : memref<128xf32>
      %late = memref.alloca() : memref<128xf32>
      lanewise.stage %v into %always {lanewise.space = #runs} : vector<128xf32>, memref<128xf32>
      lanewise.stage %v into %early {lanewise.space = #runs} : vector<128xf32>, memref<128xf32>
      %a = vector.load %early[%c0] {lanewise.layout = #runs} : memref<128xf32>, vector<128xf32>
      lanewise.stage %a into %late {lanewise.space = #runs} : vector<128xf32>, memref<128xf32>
      %b = vector.load %late[%c0] {lanewise.layout = #runs} : memref<128xf32>, vector<128xf32>
      %c = vector.load %always[%c0] {lanewise.layout = #runs} : memref<128xf32>, vector<128xf32>
      %sum = arith.addf %b, %c {lanewise.layout = #runs} : vector<128xf32>
      vector.store %sum, %x[%c0] {lanewise.space = #runs} : memref<128xf32>, vector<128xf32>
      gpu.return
    }
  }
  func.func @main(%x: memref<128xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<128xf32>)
    return
  }
}
