// softmax(q * k^T) * v as three separate ops, which become one flash attention kernel.
// docs/architecture.md follows it.
//
//   lanewise explain docs/walkthrough/attention.mlir --target nvidia-ampere

!Heads = tensor<32x1024x64xf16>
!Scores = tensor<32x1024x1024xf32>
!Result = tensor<32x1024x64xf32>

func.func @main(%q: !Heads, %k: !Heads, %v: !Heads) -> !Result {
  %zero = arith.constant 0.0 : f32
  %square = tensor.empty() : !Scores
  %no_scores = linalg.fill ins(%zero : f32) outs(%square : !Scores) -> !Scores
  %scores = linalg.batch_matmul indexing_maps = [affine_map<(h, i, j, d) -> (h, i, d)>,
                                                 affine_map<(h, i, j, d) -> (h, j, d)>,
                                                 affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%q, %k : !Heads, !Heads) outs(%no_scores : !Scores) -> !Scores
  %weights = linalg.softmax dimension(2) ins(%scores : !Scores) outs(%square : !Scores) -> !Scores
  %rounded = arith.truncf %weights : !Scores to tensor<32x1024x1024xf16>
  %empty = tensor.empty() : !Result
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !Result) -> !Result
  %result = linalg.batch_matmul ins(%rounded, %v : tensor<32x1024x1024xf16>, !Heads)
                                outs(%zeros : !Result) -> !Result
  return %result : !Result
}
