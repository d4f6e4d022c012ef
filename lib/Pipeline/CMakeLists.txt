set(LLVM_TARGET_DEFINITIONS Passes.td)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/lanewise)
mlir_tablegen(../lanewise/Passes.h.inc -gen-pass-decls -name Lanewise)
add_public_tablegen_target(LanewisePassesIncGen)

lanewise_compiler_part(LanewisePipeline
  Binaries.cpp Compiler.cpp Dialects.cpp Passes.cpp Pipeline.cpp)
add_dependencies(LanewisePipeline LanewisePassesIncGen)
