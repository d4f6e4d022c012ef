add_executable(lanewise-cpu
  Accesses.cpp
  Main.cpp
  Matrices.cpp
  Races.cpp
  Scalars.cpp
  Shader.cpp
  Simulator.cpp
  Subgroup.cpp
  Trials.cpp)
# Unlike the compiler, the simulator spends its time in its own code.
target_compile_options(lanewise-cpu PRIVATE -O2)
target_link_libraries(lanewise-cpu PRIVATE LanewiseRuntime LanewiseCompiler StaticMLIR)
