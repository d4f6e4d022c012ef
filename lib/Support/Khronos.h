// The declarations of Vulkan and SPIR-V that Debian 12's headers predate, with
// the numbers and layouts of the specifications. They need no header of either.

#ifndef LANEWISE_SUPPORT_KHRONOS_H
#define LANEWISE_SUPPORT_KHRONOS_H

#include <cstdint>

namespace lanewise::khr {

/// The start of every structure that Vulkan chains.
template <uint32_t Type>
struct Chained {
  uint32_t sType = Type;
  void *pNext = nullptr;
};

/// `VkComponentTypeKHR`.
enum class Component : uint32_t { // NOLINT(performance-enum-size)
  F16 = 0,
  F32 = 1,
  S8 = 3,
  S32 = 5,
  U8 = 7,
  U32 = 9,
  BF16 = 1000141000
};

// VK_KHR_cooperative_matrix
struct MatrixFeatures : Chained<1000506000> {
  uint32_t cooperativeMatrix = 0, robustBufferAccess = 0;
};
struct MatrixProperties : Chained<1000506001> {
  uint32_t m = 0, n = 0, k = 0;
  Component a{}, b{}, c{}, result{};
  uint32_t saturates = 0, scope = 0;
};
constexpr uint32_t subgroupScope = 3;

// VK_NV_cooperative_matrix2
struct Matrix2Features : Chained<1000593000> {
  uint32_t workgroupScope = 0, flexibleDimensions = 0, reductions = 0,
           conversions = 0, perElementOperations = 0, tensorAddressing = 0,
           blockLoads = 0;
};

// VK_KHR_shader_bfloat16
struct BFloat16Features : Chained<1000141000> {
  uint32_t type = 0, dotProduct = 0, cooperativeMatrix = 0;
};

// SPV_KHR_cooperative_matrix
constexpr uint32_t cooperativeMatrix = 6022;
constexpr uint32_t opTypeMatrix = 4456, opMatrixLoad = 4457,
                   opMatrixStore = 4458, opMatrixMulAdd = 4459,
                   opMatrixLength = 4460;
constexpr uint32_t rowMajor = 0, columnMajor = 1;
constexpr uint32_t signedA = 1, signedB = 2, signedAccumulators = 4 | 8;

// SPV_NV_cooperative_matrix2
constexpr uint32_t matrixReductions = 5430, matrixConversions = 5431,
                   matrixPerElementOperations = 5432;
constexpr uint32_t opMatrixConvertUse = 5293, opMatrixReduce = 5366,
                   opMatrixPerElement = 5369;
constexpr uint32_t reduceRows = 1, reduceColumns = 2;

// SPV_KHR_bfloat16
constexpr uint32_t bfloat16Type = 5116, bfloat16Matrix = 5118;
constexpr uint32_t bfloat16Encoding = 0;

} // namespace lanewise::khr

#endif // LANEWISE_SUPPORT_KHRONOS_H
