// A linear layer in f16, summed in f32: x * w + bias. docs/architecture.md follows it.
//
//   lanewise explain docs/walkthrough/linear.mlir --target nvidia-ampere

func.func @main(%x: tensor<2048x512xf16>, %w: tensor<512x4096xf16>,
                %bias: tensor<4096xf32>) -> tensor<2048x4096xf32> {
  %empty = tensor.empty() : tensor<2048x4096xf32>
  %start = linalg.broadcast ins(%bias : tensor<4096xf32>) outs(%empty : tensor<2048x4096xf32>)
                            dimensions = [0]
  %y = linalg.matmul ins(%x, %w : tensor<2048x512xf16>, tensor<512x4096xf16>)
                     outs(%start : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
  return %y : tensor<2048x4096xf32>
}
