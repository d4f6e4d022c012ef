add_executable(lanewise Faults.cpp Main.cpp Options.cpp Reports.cpp Run.cpp Source.cpp)
set_source_files_properties(Options.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lanewise PRIVATE LanewiseRuntime LanewiseCompiler StaticMLIR)
