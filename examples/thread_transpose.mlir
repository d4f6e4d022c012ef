// A thread program: each workgroup of 8 x 8 threads transposes one tile through
// workgroup memory, so that both its reads and its writes run along rows.
//
//   lanewise run examples/thread_transpose.mlir --check

func.func @main(%in: memref<32x64xf32>, %out: memref<64x32xf32>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c8, %gy = %c4, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c8, %sz = %c1)
             workgroup(%tile : memref<8x9xf32, #gpu.address_space<workgroup>>) {
    %top = arith.muli %by, %c8 : index
    %left = arith.muli %bx, %c8 : index
    %row = arith.addi %top, %ty : index
    %column = arith.addi %left, %tx : index
    %mine = memref.load %in[%row, %column] : memref<32x64xf32>
    memref.store %mine, %tile[%ty, %tx] : memref<8x9xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %theirs = memref.load %tile[%tx, %ty] : memref<8x9xf32, #gpu.address_space<workgroup>>
    %out_row = arith.addi %left, %ty : index
    %out_column = arith.addi %top, %tx : index
    memref.store %theirs, %out[%out_row, %out_column] : memref<64x32xf32>
    gpu.terminator
  }
  return
}
