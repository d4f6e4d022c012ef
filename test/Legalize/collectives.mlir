// RUN: sed 's/constant 8/constant 4/' %s \
// RUN:   | lanewise-opt --lanewise-import=target=mali --lanewise-outline=target=mali \
// RUN:   --lanewise-legalize=target=mali | FileCheck %s --check-prefixes=CHECK,SHUFFLES
// RUN: lanewise-opt %s --lanewise-import=target=nvidia --lanewise-outline=target=nvidia \
// RUN:   --lanewise-legalize=target=nvidia | FileCheck %s --check-prefixes=CHECK,ARITHMETIC

// A workgroup that is one subgroup reduces without memory, and becomes one row
// so that Vulkan can make the subgroup full.
// SHUFFLES:         known_block_size = array<i32: 16, 1, 1>
// ARITHMETIC:       known_block_size = array<i32: 32, 1, 1>
// CHECK-NOT:        gpu.barrier
// SHUFFLES-COUNT-4: gpu.shuffle xor {{.*}} : i32
// ARITHMETIC:       lanewise.reduce_lanes addf {{.*}} over 32
// CHECK-NOT:        {{gpu.shuffle|gpu.barrier}}
// CHECK:            gpu.return
func.func @main(%a: memref<4x8xf32>) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c4, %sz = %c1) {
    %x = memref.load %a[%ty, %tx] : memref<4x8xf32>
    %sum = gpu.all_reduce add %x uniform {} : (f32) -> f32
    memref.store %sum, %a[%ty, %tx] : memref<4x8xf32>
    gpu.terminator
  }
  return
}
