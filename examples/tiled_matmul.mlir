// A tile program: c = a * b, with one workgroup for each 32 x 32 tile of c.
// Lanewise picks which lane holds which element. No size is a multiple of its
// tile, so reads past an edge give zeros and writes past it are dropped.
//
//   lanewise run examples/tiled_matmul.mlir --check

func.func @main(%a: memref<100x70xf32>, %b: memref<70x90xf32>, %c: memref<100x90xf32>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c70 = arith.constant 70 : index
  %pad = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : vector<32x32xf32>
  scf.forall (%i, %j) = (0, 0) to (100, 90) step (32, 32) {
    %tile = scf.for %k = %c0 to %c70 step %c16 iter_args(%sum = %zeros) -> vector<32x32xf32> {
      %left = vector.transfer_read %a[%i, %k], %pad : memref<100x70xf32>, vector<32x16xf32>
      %right = vector.transfer_read %b[%k, %j], %pad : memref<70x90xf32>, vector<16x32xf32>
      %next = vector.contract {
          indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                           affine_map<(m, n, k) -> (m, n)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          %left, %right, %sum : vector<32x16xf32>, vector<16x32xf32> into vector<32x32xf32>
      scf.yield %next : vector<32x32xf32>
    }
    vector.transfer_write %tile, %c[%i, %j] : vector<32x32xf32>, memref<100x90xf32>
  }
  return
}
