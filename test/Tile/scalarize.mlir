// RUN: lanewise-opt %s --lanewise-import --lanewise-scalarize | FileCheck %s

// An indexing map becomes an address, also where it is no permutation.

// CHECK:      scf.for %[[I:.*]] = {{.*}} iter_args
// CHECK:        memref.load %arg0[%[[I]], %[[I]]]
// CHECK:        arith.addf {{.*}} {lanewise.fold = true}
// CHECK:      } {lanewise.reduction}
// CHECK:      memref.store
func.func @main(%x: memref<9x9xf32>, %trace: memref<f32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> ()>],
                  iterator_types = ["reduction"]}
      ins(%x : memref<9x9xf32>) outs(%trace : memref<f32>) {
  ^bb0(%element: f32, %partial: f32):
    %next = arith.addf %partial, %element : f32
    linalg.yield %next : f32
  }
  return
}
