// The device's cooperative matrices of f16, which multiply MM x MK by MK x MN and sum in f32.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#define Left coopmat<float16_t, gl_ScopeSubgroup, MM, MK, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, MK, MN, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, MM, MN, gl_MatrixUseAccumulator>
#define Rounded coopmat<float16_t, gl_ScopeSubgroup, MM, MN, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

// The elements in a 128-bit word.
const uint PACKED = 8;
