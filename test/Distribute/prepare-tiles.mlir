// RUN: lanewise-opt %s --lanewise-prepare-tiles=target=nvidia-ampere | FileCheck %s

// A sum of halves runs in f32. Only an `exp` that is rounded to 16 bits may be the device's.

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<64xf16>, %y: memref<64xf32>)
        kernel attributes {lanewise.tile_program} {
      %c0 = arith.constant 0 : index
      %h = vector.load %x[%c0] : memref<64xf16>, vector<64xf16>
      %f = vector.load %y[%c0] : memref<64xf32>, vector<64xf32>
      // CHECK: vector.multi_reduction <add>, {{.*}} : vector<64xf32> to
      // CHECK: arith.truncf
      %sum = vector.reduction <add>, %h : vector<64xf16> into f16
      memref.store %sum, %x[%c0] : memref<64xf16>
      // CHECK: math.exp %{{[0-9]+}} fastmath<afn> :
      %rough = math.exp %f : vector<64xf32>
      %rounded = arith.truncf %rough : vector<64xf32> to vector<64xf16>
      vector.store %rounded, %x[%c0] : memref<64xf16>, vector<64xf16>
      // CHECK: math.exp %{{[0-9]+}} :
      %exact = math.exp %f : vector<64xf32>
      vector.store %exact, %y[%c0] : memref<64xf32>, vector<64xf32>
      gpu.return
    }
  }
  func.func @main(%x: memref<64xf16>, %y: memref<64xf32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<64xf16>, %y : memref<64xf32>)
    return
  }
}
