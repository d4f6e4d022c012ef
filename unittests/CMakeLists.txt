enable_testing()
find_package(GTest REQUIRED)

# Builds build/unittests/NAME, which scripts/test runs. A suite that uses MLIR
# lists MLIRHeaders and StaticMLIR among its libraries.
function(lanewise_unittest name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${suite_SOURCES})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unittests)
  target_link_libraries(${name} PRIVATE ${suite_LIBRARIES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

lanewise_unittest(ProgramTests LIBRARIES LanewiseProgram
  SOURCES Program/ArrayTest.cpp Program/FolderTest.cpp Program/PlanTest.cpp)
lanewise_unittest(TargetTests LIBRARIES LanewiseTarget SOURCES Target/ProfileTest.cpp)
lanewise_unittest(ReferenceTests LIBRARIES LanewiseReference StaticMLIR
  SOURCES Reference/CompareTest.cpp Reference/ControlTest.cpp Reference/NumbersTest.cpp
          Reference/TensorsTest.cpp)
lanewise_unittest(LayoutTests LIBRARIES MLIRHeaders LanewiseLayout StaticMLIR
  SOURCES Layout/LayoutTest.cpp)
lanewise_unittest(AnalysisTests LIBRARIES MLIRHeaders LanewiseCompiler StaticMLIR
  SOURCES Analysis/IndexTest.cpp)
lanewise_unittest(ScheduleTests LIBRARIES MLIRHeaders LanewiseCompiler StaticMLIR
  SOURCES Schedule/CostModelTest.cpp)
lanewise_unittest(InteropTests LIBRARIES LanewiseRuntime LanewiseCompiler StaticMLIR
  SOURCES Runtime/InteropTest.cpp)
lanewise_unittest(CApiTests LIBRARIES LanewiseSharedCompiler SOURCES Runtime/CApiTest.cpp)

# scripts/fuzz-parsers builds this. The target gives clang-tidy its flags.
add_library(ParserFuzzer OBJECT EXCLUDE_FROM_ALL Fuzz/Parsers.cpp)
