# Lanewise::NAME, in build/lib/libLanewiseNAME.so, with a C and a C++ API.
function(lanewise_shared_library name)
  set(target LanewiseShared${name})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
  add_library(${target} SHARED ${name}.cpp)
  target_link_options(${target} PRIVATE
    -s LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  lanewise_export(${target} ${name})
endfunction()

lanewise_shared_library(Runtime)
target_link_libraries(LanewiseSharedRuntime PRIVATE LanewiseRuntime)
# The C API alone would leave out parts that the C++ one and the passes need.
foreach(part Runtime Program Target Support)
  target_sources(LanewiseSharedRuntime PRIVATE $<TARGET_OBJECTS:Lanewise${part}>)
  # It ships in apps, and stays under 1 MB.
  target_compile_options(Lanewise${part} PRIVATE -Os)
endforeach()

lanewise_shared_library(Compiler)
target_link_libraries(LanewiseSharedCompiler
  PUBLIC LanewiseSharedRuntime PRIVATE LanewiseCompiler StaticMLIR)
