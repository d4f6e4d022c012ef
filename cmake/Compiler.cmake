# How the parts that use MLIR are built and linked.

find_package(MLIR REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
set(LLVM_TABLEGEN_FLAGS -I${MLIR_INCLUDE_DIRS})

# Debian's targets for the MLIR archives pull in the shared LLVM, which makes
# start-up six times slower, so name the archives and let lld pick from them.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|Tblgen|TableGen")
execute_process(
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libfiles
          support core frontendopenmp asmparser bitreader bitwriter
  OUTPUT_VARIABLE llvm_archives OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_archives)
add_library(StaticMLIR INTERFACE)
target_link_libraries(StaticMLIR INTERFACE ${mlir_archives} ${llvm_archives} z zstd)

add_library(MLIRHeaders INTERFACE)
target_include_directories(MLIRHeaders SYSTEM INTERFACE
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/lib)
target_compile_options(MLIRHeaders INTERFACE -fno-exceptions)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(LanewisePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(LanewisePrecompiled PUBLIC MLIRHeaders)
target_precompile_headers(LanewisePrecompiled PRIVATE <Precompiled.h>)

# Every part of the compiler, without MLIR itself: a tool adds StaticMLIR, the
# plugin adds the shared library.
add_library(LanewiseCompiler INTERFACE)

# The same parts in one archive, for compilers that have MLIR of their own.
add_library(LanewisePasses STATIC)
set_target_properties(LanewisePasses PROPERTIES LINKER_LANGUAGE CXX)
target_include_directories(LanewisePasses SYSTEM INTERFACE
  ${MLIR_INCLUDE_DIRS} $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/lib>)
target_link_libraries(LanewisePasses INTERFACE
  LanewiseSharedRuntime ${LLVM_LIBRARY_DIR}/libMLIR.so ${LLVM_LIBRARY_DIR}/libLLVM.so)
target_compile_definitions(LanewisePasses INTERFACE NDEBUG)
lanewise_export(LanewisePasses Passes)

function(lanewise_compiler_part name)
  add_library(${name} STATIC ${ARGN})
  target_link_libraries(${name} PRIVATE MLIRHeaders)
  target_precompile_headers(${name} REUSE_FROM LanewisePrecompiled)
  add_dependencies(${name} LanewiseOpsIncGen)
  target_link_libraries(LanewiseCompiler INTERFACE ${name})
  target_sources(LanewisePasses PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
