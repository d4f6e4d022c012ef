// RUN: not lanewise-opt %s --lanewise-import --lanewise-lay-out-arrays 2>&1 | FileCheck %s

// Lanes could not share a fold whose term looks at the state.

// CHECK: folds a term that depends on the state
func.func @main(%x: memref<9xf32>, %y: memref<1xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c9 = arith.constant 9 : index
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
    %start = memref.load %x[%i] : memref<9xf32>
    %sum = scf.for %k = %c0 to %c9 step %c1 iter_args(%partial = %start) -> f32 {
      %element = memref.load %x[%k] : memref<9xf32>
      %term = arith.mulf %element, %partial : f32
      %next = arith.addf %partial, %term {lanewise.fold = true} : f32
      scf.yield %next : f32
    } {lanewise.reduction}
    memref.store %sum, %y[%c0] : memref<1xf32>
  } {lanewise.nest = #lanewise.nest<ops = ["linalg.generic"]>}
  return
}
