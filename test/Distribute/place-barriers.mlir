// RUN: lanewise-opt %s --lanewise-place-barriers=target=nvidia-ampere | FileCheck %s

// Copies to different bytes share their barriers. Only a barrier between accesses to a buffer
// orders buffers.

#runs = #lanewise.layout<"128 = 32@1 * 4">
#spread = #lanewise.layout<"128 = 4 * 32@1">
!pool = memref<1024xi8, #gpu.address_space<workgroup>>
!tile = memref<128xf32, #gpu.address_space<workgroup>>
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<128xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      %c512 = arith.constant 512 : index
      %pool = memref.alloca() : !pool
      %low = memref.view %pool[%c0][] : !pool to !tile
      %high = memref.view %pool[%c512][] : !pool to !tile
      %v = arith.constant {lanewise.layout = #runs} dense<1.0> : vector<128xf32>
      // CHECK:      arith.constant {{.*}} dense
      // CHECK-NEXT: lanewise.stage
      // CHECK-NEXT: lanewise.stage
      // CHECK-NEXT: gpu.barrier {lanewise.workgroup_only}
      // CHECK-NEXT: vector.load
      // CHECK-NEXT: vector.load
      lanewise.stage %v into %low {lanewise.space = #runs} : vector<128xf32>, !tile
      lanewise.stage %v into %high {lanewise.space = #runs} : vector<128xf32>, !tile
      %a = vector.load %low[%c0] {lanewise.layout = #spread} : !tile, vector<128xf32>
      %b = vector.load %high[%c0] {lanewise.layout = #runs} : !tile, vector<128xf32>
      // CHECK-NEXT: vector.store
      // CHECK-NEXT: gpu.barrier{{$}}
      // CHECK-NEXT: vector.store
      vector.store %a, %x[%c0] {lanewise.space = #spread} : memref<128xf32>, vector<128xf32>
      vector.store %b, %x[%c0] {lanewise.space = #runs} : memref<128xf32>, vector<128xf32>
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
