// RUN: lanewise-opt %s --lanewise-import --lanewise-scalarize \
// RUN:   --lanewise-lay-out-arrays=target=nvidia-ampere | FileCheck %s

// Both operands of a convolution are repacked with their channels last, and three channels become
// the eight that make 128 bits.

// CHECK: %[[IMAGE:.*]] = memref.alloc() : memref<1x34x34x8xf16>
// CHECK: } {lanewise.nest = #lanewise.nest<ops = ["repack"]>}
// CHECK: %[[FILTERS:.*]] = memref.alloc() : memref<64x3x3x8xf16>
// CHECK: } {lanewise.nest = #lanewise.nest<ops = ["repack"]>}
// CHECK: scf.for %[[CHANNEL:[^ ]*]] = %{{.*}} to %c8
// CHECK:   memref.load %[[IMAGE]][{{.*}}, %[[CHANNEL]]]
// CHECK:   memref.load %[[FILTERS]][{{.*}}, %[[CHANNEL]]]
func.func @main(%x: memref<1x3x34x34xf16>, %w: memref<64x3x3x3xf16>, %y: memref<1x64x32x32xf32>) {
  linalg.conv_2d_nchw_fchw ins(%x, %w : memref<1x3x34x34xf16>, memref<64x3x3x3xf16>)
      outs(%y : memref<1x64x32x32xf32>)
  return
}
