add_executable(lanewise-cpu Main.cpp Trials.cpp)
target_link_libraries(lanewise-cpu PRIVATE
  LanewiseSimulator LanewiseRuntime LanewiseCompiler StaticMLIR)
