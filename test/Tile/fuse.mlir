// RUN: lanewise-opt %s --lanewise-import --lanewise-bufferize --lanewise-scalarize --lanewise-fuse \
// RUN:   | FileCheck %s

// A transpose and two maps become one nest, with one load and one store.

// CHECK:      scf.parallel (%[[I:.*]], %[[J:.*]]) =
// CHECK-NEXT:   %[[X:.*]] = memref.load %arg0[%[[J]], %[[I]]]
// CHECK-NEXT:   %[[ABS:.*]] = math.absf %[[X]]
// CHECK-NEXT:   %[[ROOT:.*]] = math.sqrt %[[ABS]]
// CHECK-NEXT:   memref.store %[[ROOT]], %{{.*}}[%[[I]], %[[J]]]
// CHECK-NOT:  scf.parallel
func.func @main(%x: tensor<5x7xf32>) -> tensor<7x5xf32> {
  %abs = math.absf %x : tensor<5x7xf32>
  %room = tensor.empty() : tensor<7x5xf32>
  %flipped = linalg.transpose ins(%abs : tensor<5x7xf32>) outs(%room : tensor<7x5xf32>)
      permutation = [1, 0]
  %root = math.sqrt %flipped : tensor<7x5xf32>
  return %root : tensor<7x5xf32>
}
