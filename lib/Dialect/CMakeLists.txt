set(LLVM_TARGET_DEFINITIONS LanewiseOps.td)
mlir_tablegen(LanewiseDialect.h.inc -gen-dialect-decls -dialect=lanewise)
mlir_tablegen(LanewiseDialect.cpp.inc -gen-dialect-defs -dialect=lanewise)
mlir_tablegen(LanewiseOps.h.inc -gen-op-decls)
mlir_tablegen(LanewiseOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(LanewiseOpsIncGen)

lanewise_compiler_part(LanewiseDialect Dialect.cpp Quotes.cpp)
