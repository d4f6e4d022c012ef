# What `cmake --install` writes, for `find_package(Lanewise)`.

include(CMakePackageConfigHelpers)

# Makes `target` the library Lanewise::NAME, here and once installed.
function(lanewise_export target name)
  add_library(Lanewise::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME Lanewise${name} EXPORT_NAME ${name})
  target_compile_features(${target} INTERFACE cxx_std_20)
  install(TARGETS ${target} EXPORT Lanewise DESTINATION lib INCLUDES DESTINATION include)
endfunction()

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/lib/lanewise DESTINATION include)
install(PROGRAMS $<TARGET_FILE:lanewise> DESTINATION bin)
# The targets need no other package, so their export is the whole configuration.
install(EXPORT Lanewise NAMESPACE Lanewise:: FILE LanewiseConfig.cmake
  DESTINATION lib/cmake/Lanewise)
write_basic_package_version_file(LanewiseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/LanewiseConfigVersion.cmake DESTINATION lib/cmake/Lanewise)
