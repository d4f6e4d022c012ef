// RUN: lanewise-opt %s --lanewise-import --lanewise-bufferize --lanewise-scalarize \
// RUN:   --lanewise-vectorize=target=nvidia -o %t
// RUN: FileCheck %s --check-prefix=BEFORE --input-file %t
// RUN: lanewise-opt %t --lanewise-merge-grids=target=nvidia | FileCheck %s

// Two small grids that do not depend on each other become branches of one, named after the larger.

// BEFORE-COUNT-2: scf.forall
// CHECK:      scf.forall
// CHECK:        scf.if
// CHECK-DAG:      math.absf
// CHECK-DAG:      math.sqrt
// CHECK:      problem = "map 8192 f32"
// CHECK-NOT:  scf.forall
func.func @main(%x: tensor<4096xf32>, %y: tensor<8192xf32>) -> (tensor<4096xf32>, tensor<8192xf32>) {
  %abs = math.absf %x : tensor<4096xf32>
  %root = math.sqrt %y : tensor<8192xf32>
  return %abs, %root : tensor<4096xf32>, tensor<8192xf32>
}
