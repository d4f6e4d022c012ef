find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS Guard.cpp Launches.cpp Module.cpp Tensors.cpp)
target_link_libraries(_native PRIVATE LanewiseTuner LanewiseRuntime LanewiseSimulator LanewiseCompiler StaticMLIR)
# A driver may load another LLVM into the process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native DESTINATION lanewise COMPONENT Wheel)
  install(TARGETS lanewise DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT Wheel)
else()
  # The tests import build/python/lanewise.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/lanewise)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS lanewise/*.py lanewise/_ir lanewise/torch lanewise/triton)
  file(MAKE_DIRECTORY ${package})
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/torch_lanewise
    ${CMAKE_CURRENT_BINARY_DIR}/torch_lanewise SYMBOLIC)
  # What pip writes from pyproject.toml, so that PyTorch and Triton find their backends here too.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/lanewise-${PROJECT_VERSION}.dist-info)
  file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Name: lanewise\nVersion: ${PROJECT_VERSION}\n")
  file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
    CONTENT "[torch_dynamo_backends]\nlanewise = lanewise.torch:backend
[triton.backends]\nlanewise = lanewise.triton._backend\n")
endif()
