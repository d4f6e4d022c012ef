cmake_minimum_required(VERSION 3.25)
project(LanewiseExamples LANGUAGES C CXX)

# Lanewise's own build has these targets already.
if(PROJECT_IS_TOP_LEVEL)
  find_package(Lanewise 0.1 REQUIRED)
endif()
find_package(Vulkan REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

add_executable(compile compile.c)
target_link_libraries(compile PRIVATE Lanewise::Compiler)

add_executable(run run.c)
target_link_libraries(run PRIVATE Lanewise::Runtime)

add_executable(engine engine.c)
target_link_libraries(engine PRIVATE Lanewise::Runtime Vulkan::Vulkan)

add_executable(own_compiler own_compiler.cpp)
target_link_libraries(own_compiler PRIVATE Lanewise::Passes)

# Nothing of Lanewise's.
add_executable(plain_vulkan plain_vulkan/Gpu.cpp plain_vulkan/Main.cpp)
target_compile_features(plain_vulkan PRIVATE cxx_std_20)
target_link_libraries(plain_vulkan PRIVATE Vulkan::Vulkan)
