// In stock mlir-opt, the plugin's passes give what they give in lanewise-opt.

// DEFINE: %{passes} =
// DEFINE: %{check} = \
// DEFINE:   lanewise-opt %s --pass-pipeline='builtin.module(%{passes})' -o %t && \
// DEFINE:   mlir-opt %s --load-pass-plugin=%plugin --pass-pipeline='builtin.module(%{passes})' \
// DEFINE:     | diff - %t && \
// DEFINE:   FileCheck %s --input-file=%t

// REDEFINE: %{passes} = func.func(lanewise-fold-views,lanewise-lower-transfers{strategy=unroll})
// RUN: %{check} --check-prefix=ROWS --implicit-check-not=memref.subview
// ROWS-COUNT-2: vector.transfer_read {{.*}} memref<8x8xf32>, vector<8xf32>

// REDEFINE: %{passes} = lanewise-legalize-vectors
// RUN: %{check} --check-prefix=NATIVE --implicit-check-not=vector.transfer
// NATIVE-COUNT-4: arith.addf {{.*}} : vector<4xf32>

// REDEFINE: %{passes} = lanewise-to-spirv{target=nvidia}
// RUN: %{check} --check-prefix=SPIRV
// SPIRV: gpu.binary {{.*}}"\03\02#\07

func.func @main(%m: memref<8x8xf32>, %a: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %rows = memref.subview %m[2, 0] [2, 8] [1, 1]
    : memref<8x8xf32> to memref<2x8xf32, strided<[8, 1], offset: 16>>
  %v = vector.transfer_read %rows[%c0, %c0], %pad
    : memref<2x8xf32, strided<[8, 1], offset: 16>>, vector<2x8xf32>
  %twice = arith.addf %v, %v : vector<2x8xf32>
  vector.transfer_write %twice, %m[%c0, %c0] : vector<2x8xf32>, memref<8x8xf32>
  %product = linalg.matmul ins(%a, %a : tensor<32x32xf32>, tensor<32x32xf32>)
                           outs(%a : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %product : tensor<32x32xf32>
}
