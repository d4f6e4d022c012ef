add_subdirectory(TMTensor)

set(LLVM_TARGET_DEFINITIONS LanewiseOps.td)
mlir_tablegen(LanewiseDialect.h.inc -gen-dialect-decls -dialect=lanewise)
mlir_tablegen(LanewiseDialect.cpp.inc -gen-dialect-defs -dialect=lanewise)
mlir_tablegen(LanewiseOps.h.inc -gen-op-decls)
mlir_tablegen(LanewiseOps.cpp.inc -gen-op-defs)
mlir_tablegen(LanewiseTypes.h.inc -gen-typedef-decls -typedefs-dialect=lanewise)
mlir_tablegen(LanewiseTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=lanewise)
add_public_tablegen_target(LanewiseOpsIncGen)
add_dependencies(LanewiseOpsIncGen LanewiseTMTensorIncGen)

lanewise_compiler_part(LanewiseDialect Dialect.cpp Quotes.cpp)
target_link_libraries(LanewiseDialect PUBLIC LanewiseTMTensor)
