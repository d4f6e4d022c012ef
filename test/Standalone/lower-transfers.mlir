// RUN: lanewise-opt %s --lanewise-lower-transfers | FileCheck %s

// CHECK-LABEL: func @few_rows_are_unrolled
//   CHECK-NOT:   scf.for
// CHECK-COUNT-3: vector.transfer_read {{.*}} vector<8xf32>
func.func @few_rows_are_unrolled(%m: memref<?x?xf32>, %i: index, %pad: f32) -> vector<3x8xf32> {
  %v = vector.transfer_read %m[%i, %i], %pad : memref<?x?xf32>, vector<3x8xf32>
  return %v : vector<3x8xf32>
}

// CHECK-LABEL: func @scratch_lies_outside_loops
//       CHECK:   memref.alloca() : memref<vector<6x7x8xf32>>
//   CHECK-NOT:   memref.alloca
// CHECK-COUNT-3: scf.for
//   CHECK-NOT:   memref.alloca
//       CHECK:   vector.transfer_write {{.*}} vector<8xf32>
func.func @scratch_lies_outside_loops(%m: memref<?x?x?xf32>, %v: vector<6x7x8xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %n step %c1 {
    vector.transfer_write %v, %m[%i, %i, %i] : vector<6x7x8xf32>, memref<?x?x?xf32>
  }
  return
}

// CHECK-LABEL: func @parallel_iterations_share_no_scratch
//       CHECK:   scf.forall
//       CHECK:     %[[SCRATCH:.*]] = memref.alloc() : memref<vector<40x4xf32>>
//       CHECK:     memref.dealloc %[[SCRATCH]]
func.func @parallel_iterations_share_no_scratch(%m: memref<?x?x?xf32>, %v: vector<40x4xf32>) {
  %c0 = arith.constant 0 : index
  scf.forall (%i) in (9) {
    vector.transfer_write %v, %m[%i, %c0, %c0] : vector<40x4xf32>, memref<?x?x?xf32>
  }
  return
}

// CHECK-LABEL: func @a_scalable_column_is_a_loop
//       CHECK:   vector.vscale
//       CHECK:   scf.for
//       CHECK:     memref.load
//       CHECK:     vector.insert {{.*}} into vector<[4]xf32>
func.func @a_scalable_column_is_a_loop(%m: memref<?x?xf32>, %i: index, %pad: f32)
    -> vector<[4]xf32> {
  %v = vector.transfer_read %m[%i, %i], %pad {permutation_map = affine_map<(r, c) -> (r)>}
      : memref<?x?xf32>, vector<[4]xf32>
  return %v : vector<[4]xf32>
}

// CHECK-LABEL: func @a_broadcast_is_one_load
//       CHECK:   %[[X:.*]] = memref.load
//  CHECK-NEXT:   vector.broadcast %[[X]] : f32 to vector<5x6xf32>
func.func @a_broadcast_is_one_load(%m: memref<?xf32>, %i: index, %pad: f32) -> vector<5x6xf32> {
  %v = vector.transfer_read %m[%i], %pad
      {permutation_map = affine_map<(i) -> (0, 0)>, in_bounds = [true, true]}
      : memref<?xf32>, vector<5x6xf32>
  return %v : vector<5x6xf32>
}
