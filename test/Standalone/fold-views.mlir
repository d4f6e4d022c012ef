// RUN: lanewise-opt %s --lanewise-fold-views | FileCheck %s --implicit-check-not=memref.subview

// CHECK-LABEL: func @pads_at_the_edge_of_the_view
//  CHECK-SAME: %[[BUFFER:.*]]: memref<8x8xf32>
//       CHECK:   %[[MASK:.*]] = vector.create_mask
//       CHECK:   vector.transfer_read %[[BUFFER]][{{.*}}], %{{.*}}, %[[MASK]]
func.func @pads_at_the_edge_of_the_view(%buffer: memref<8x8xf32>, %i: index, %pad: f32)
    -> vector<4xf32> {
  %row = memref.subview %buffer[2, 1] [1, 3] [1, 1]
      : memref<8x8xf32> to memref<3xf32, strided<[1], offset: 17>>
  %v = vector.transfer_read %row[%i], %pad : memref<3xf32, strided<[1], offset: 17>>, vector<4xf32>
  return %v : vector<4xf32>
}

// CHECK-LABEL: func @needs_no_mask_at_the_edge_of_the_buffer
//   CHECK-NOT:   vector.create_mask
//       CHECK:   vector.transfer_read {{.*}} : memref<8xf32>, vector<4xf32>
func.func @needs_no_mask_at_the_edge_of_the_buffer(%buffer: memref<8xf32>, %i: index, %pad: f32)
    -> vector<4xf32> {
  %tail = memref.subview %buffer[5] [3] [1] : memref<8xf32> to memref<3xf32, strided<[1], offset: 5>>
  %v = vector.transfer_read %tail[%i], %pad : memref<3xf32, strided<[1], offset: 5>>, vector<4xf32>
  return %v : vector<4xf32>
}

// Stock MLIR drops the first dimension here, where the result type says the third.
// CHECK-LABEL: func @drops_the_right_dimension
//  CHECK-SAME: %[[BUFFER:.*]]: memref<{{.*}}>, %[[I:.*]]: index, %[[J:.*]]: index
//       CHECK:   %[[ZERO:.*]] = arith.constant 0 : index
//       CHECK:   memref.load %[[BUFFER]][%[[ZERO]], %[[I]], %[[ZERO]], %[[J]]]
!whole = memref<?x?x?x?xf32, strided<[?, ?, ?, ?], offset: ?>>
!part = memref<1x5x3xf32, strided<[?, ?, ?], offset: ?>>
func.func @drops_the_right_dimension(%buffer: !whole, %i: index, %j: index) -> f32 {
  %c0 = arith.constant 0 : index
  %view = memref.subview %buffer[0, 0, 0, 0] [1, 5, 1, 3] [1, 1, 1, 1] : !whole to !part
  %x = memref.load %view[%c0, %i, %j] : !part
  return %x : f32
}

// CHECK-LABEL: func @matrices_and_sizes
//  CHECK-SAME: %[[BUFFER:.*]]: memref<64x64xf16>, %[[N:.*]]: index
//       CHECK:   %[[M:.*]] = gpu.subgroup_mma_load_matrix %[[BUFFER]]
//       CHECK:   gpu.subgroup_mma_store_matrix %[[M]], %[[BUFFER]]
//       CHECK:   return %[[N]]
!tile = memref<?x32xf16, strided<[64, 1], offset: 1056>>
!matrix = !gpu.mma_matrix<16x16xf16, "COp">
func.func @matrices_and_sizes(%buffer: memref<64x64xf16>, %n: index) -> index {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %tile = memref.subview %buffer[16, 32] [%n, 32] [1, 1] : memref<64x64xf16> to !tile
  %m = gpu.subgroup_mma_load_matrix %tile[%c0, %c0] {leadDimension = 64 : index} : !tile -> !matrix
  gpu.subgroup_mma_store_matrix %m, %tile[%c0, %c16] {leadDimension = 64 : index} : !matrix, !tile
  %rows = memref.dim %tile, %c0 : !tile
  return %rows : index
}

// A transfer cannot cross from one row to the next.
// CHECK-LABEL: func @stays_on_a_collapsed_view
//       CHECK:   %[[FLAT:.*]] = memref.collapse_shape
//       CHECK:   vector.transfer_read %[[FLAT]]
func.func @stays_on_a_collapsed_view(%buffer: memref<4x3xf32>, %i: index, %pad: f32)
    -> vector<4xf32> {
  %flat = memref.collapse_shape %buffer [[0, 1]] : memref<4x3xf32> into memref<12xf32>
  %v = vector.transfer_read %flat[%i], %pad : memref<12xf32>, vector<4xf32>
  return %v : vector<4xf32>
}
