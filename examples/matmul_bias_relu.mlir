// Whole arrays: max(a * b + bias, 0). Lanewise picks the tiles and the kernels.
//
//   lanewise run examples/matmul_bias_relu.mlir --check

func.func @main(%a: tensor<256x384xf32>, %b: tensor<384x500xf32>,
                %bias: tensor<500xf32>) -> tensor<256x500xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<256x500xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<256x500xf32>) -> tensor<256x500xf32>
  %product = linalg.matmul ins(%a, %b : tensor<256x384xf32>, tensor<384x500xf32>)
                           outs(%zeros : tensor<256x500xf32>) -> tensor<256x500xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>,
                       affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<256x500xf32>, tensor<500xf32>)
      outs(%empty : tensor<256x500xf32>) {
  ^bb0(%p: f32, %offset: f32, %unused: f32):
    %sum = arith.addf %p, %offset : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<256x500xf32>
  return %result : tensor<256x500xf32>
}
