// RUN: lanewise-opt %s --split-input-file --lanewise-import --lanewise-outline \
// RUN:   --lanewise-legalize=target=nvidia | FileCheck %s

// Narrow neighbours share one access, and a copy never unpacks them.
// CHECK-LABEL: gpu.func
// CHECK:      %[[WORDS:.*]] = lanewise.load vector<4xi32> from
// CHECK-NEXT: lanewise.store vector<4xi32> to {{.*}}, %[[WORDS]] :
// CHECK-NEXT: gpu.return
func.func @main(%from: memref<8x16xi8>, %to: memref<8x16xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %row = vector.load %from[%t, %c0] : memref<8x16xi8>, vector<16xi8>
    vector.store %row, %to[%t, %c0] : memref<8x16xi8>, vector<16xi8>
    gpu.terminator
  }
  return
}

// -----

// A guarded load needs no branch, and guarded stores share one.
// CHECK-LABEL: gpu.func
// CHECK-NOT:     scf.if
// CHECK:         lanewise.load i32
// CHECK:         scf.if
// CHECK-NOT:     scf.if
// CHECK-COUNT-2:   lanewise.store i32
// CHECK-NOT:     scf.if
// CHECK:         gpu.return
func.func @main(%from: memref<5xf32>, %a: memref<5xf32>, %b: memref<5xf32>) {
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    %inside = arith.cmpi ult, %t, %c5 : index
    %fill = arith.constant 1.0 : f32
    %early = arith.cmpi ult, %t, %c1 : index
    %x = scf.if %early -> f32 {
      %found = memref.load %from[%t] : memref<5xf32>
      scf.yield %found : f32
    } else {
      scf.yield %fill : f32
    }
    scf.if %inside { memref.store %x, %a[%t] : memref<5xf32> }
    %y = arith.addf %x, %x : f32
    scf.if %inside { memref.store %y, %b[%t] : memref<5xf32> }
    gpu.terminator
  }
  return
}

// -----

// What a loop does not change of an address is computed before it.
// CHECK-LABEL: gpu.func
// CHECK:      %[[ROW:.*]] = arith.muli
// CHECK:      scf.for %[[K:[a-z0-9]*]] =
// CHECK-NEXT:   %[[ADDRESS:.*]] = arith.addi %[[ROW]], %[[K]] : i32
// CHECK-NEXT:   lanewise.load i32 from %{{.*}}[%[[ADDRESS]]]
func.func @main(%rows: memref<8x100xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c100 = arith.constant 100 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) {
    scf.for %k = %c0 to %c100 step %c1 {
      %x = memref.load %rows[%t, %k] : memref<8x100xf32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %rows[%t, %k] : memref<8x100xf32>
    }
    gpu.terminator
  }
  return
}
