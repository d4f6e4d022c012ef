foreach(part page.css page.html page.js overview.js)
  string(REPLACE . _ variable ${part})
  file(READ page/${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
endforeach()
configure_file(page/Page.h.in Page.h @ONLY)

add_executable(lanewise
  Explain.cpp Faults.cpp Main.cpp OlderLibc.cpp Options.cpp Ranking.cpp
  Reports.cpp Run.cpp Source.cpp Tune.cpp)
target_include_directories(lanewise PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(Options.cpp PROPERTIES
  COMPILE_DEFINITIONS LANEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(lanewise PRIVATE LanewiseTuner LanewiseRuntime LanewiseSimulator LanewiseCompiler StaticMLIR)
