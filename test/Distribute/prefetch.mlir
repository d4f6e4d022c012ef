// RUN: lanewise-opt %s --lanewise-prefetch=target=nvidia-ampere | FileCheck %s

// The loop carries the next step's factor, and reads it after copying this step's.

#runs = #lanewise.layout<"128 = 32@1 * 4">
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<1024xf32>)
        kernel attributes {lanewise.tile_program,
        lanewise.schedule = #lanewise.schedule<threads = 32, staging = true, matrices = true, prefetch = true>} {
      %c0 = arith.constant 0 : index
      %c128 = arith.constant 128 : index
      %c1024 = arith.constant 1024 : index
      // CHECK: %[[FIRST:.*]] = vector.load %{{.*}}[%c0]
      // CHECK: scf.for {{.*}} iter_args(%[[CURRENT:.*]] = %[[FIRST]])
      // CHECK:   lanewise.stage %[[CURRENT]]
      // CHECK:   %[[AHEAD:.*]] = arith.select
      // CHECK:   %[[NEXT:.*]] = vector.load %{{.*}}[%[[AHEAD]]]
      // CHECK:   scf.yield %[[NEXT]]
      scf.for %k = %c0 to %c1024 step %c128 {
        %factor = vector.load %x[%k] {lanewise.layout = #runs, lanewise.staged}
            : memref<1024xf32>, vector<128xf32>
        %copy = memref.alloca() : memref<128xf32>
        lanewise.stage %factor into %copy {lanewise.space = #runs} : vector<128xf32>, memref<128xf32>
      }
      gpu.return
    }
  }
  func.func @main(%x: memref<1024xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<1024xf32>)
    return
  }
}
