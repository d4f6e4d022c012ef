// RUN: lanewise-opt %s --lanewise-import --lanewise-assign-loops=target=nvidia | FileCheck %s

// A scalar parallel loop becomes a grid of workgroups and a loop over their threads.

// CHECK: scf.forall
// CHECK:   scf.parallel
// CHECK:     memref.store
func.func @main(%x: memref<1024xf32>, %value: f32) {
  scf.forall (%i) in (1024) {
    memref.store %value, %x[%i] : memref<1024xf32>
  }
  return
}
