cmake_minimum_required(VERSION 3.25)
project(Lanewise VERSION 0.1.0 LANGUAGES NONE)
include(cmake/Prerequisites.cmake)
enable_language(C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Most run time is spent inside MLIR's archives; -O2 here only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1")

# MLIR's headers change class layouts without NDEBUG, and Debian built with it.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  -ffunction-sections -fdata-sections "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(-fuse-ld=lld-22 LINKER:--gc-sections LINKER:--as-needed)
include_directories(include lib)

include(cmake/Package.cmake)
include(cmake/Compiler.cmake)

add_subdirectory(lib)
add_subdirectory(tools)
# pip sets SKBUILD, and scripts/build nanobind_ROOT.
if(SKBUILD OR nanobind_ROOT)
  add_subdirectory(python)
endif()
if(NOT SKBUILD)
  add_subdirectory(examples/embedding)
  # As a user's build links it: dropping unused code would hide a missing symbol.
  target_link_options(own_compiler PRIVATE LINKER:--no-gc-sections)
  add_subdirectory(unittests)
endif()
