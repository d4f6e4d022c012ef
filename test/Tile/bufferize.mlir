// RUN: lanewise-opt %s --lanewise-import --lanewise-bufferize | FileCheck %s

// Writing one row keeps the others. The argument is copied, since it belongs to the caller, and the
// second write goes into that copy, whose old value nothing reads.

// CHECK:      func.func @main(%[[X:.*]]: memref<4x8xf32> {{.*}}, %[[ROW:.*]]: memref<8xf32>
// CHECK:        %[[RESULT:.*]] = memref.alloc() : memref<4x8xf32>
// CHECK:        linalg.copy ins(%[[X]] : {{.*}}) outs(%[[RESULT]] :
// CHECK-NOT:    memref.alloc
// CHECK-COUNT-2: linalg.copy ins(%[[ROW]] :
// CHECK:        return %[[RESULT]]
func.func @main(%x: tensor<4x8xf32>, %row: tensor<8xf32>) -> tensor<4x8xf32> {
  %once = tensor.insert_slice %row into %x[1, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
  %twice = tensor.insert_slice %row into %once[3, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
  return %twice : tensor<4x8xf32>
}
