find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS Module.cpp)
target_link_libraries(_native PRIVATE LanewiseRuntime LanewiseCompiler StaticMLIR)
# A driver may load another LLVM into the process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native DESTINATION lanewise COMPONENT Wheel)
  install(TARGETS lanewise DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT Wheel)
else()
  # The tests import build/python/lanewise.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/lanewise)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS lanewise/*.py lanewise/torch)
  file(MAKE_DIRECTORY ${package})
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
  endforeach()
  # What pip writes from pyproject.toml, so that `torch.compile` finds the backend here too.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/lanewise-${PROJECT_VERSION}.dist-info)
  file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Name: lanewise\nVersion: ${PROJECT_VERSION}\n")
  file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
    CONTENT "[torch_dynamo_backends]\nlanewise = lanewise.torch:backend\n")
endif()
