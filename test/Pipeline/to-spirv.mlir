// RUN: lanewise-opt %s --lanewise-to-spirv="target=nvidia" | FileCheck %s
// RUN: lanewise-opt %s --lanewise-import | lanewise-opt --lanewise-tile \
// RUN:   | lanewise-opt --lanewise-outline | lanewise-opt --lanewise-distribute \
// RUN:   | lanewise-opt --lanewise-legalize | lanewise-opt --lanewise-emit | FileCheck %s

// Each stage's output can be printed and read back. The object starts with
// SPIR-V's magic number.

// CHECK: gpu.binary @kernel0 [#gpu.object<#spirv.target_env<{{.*}}"\03\02#\07
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
