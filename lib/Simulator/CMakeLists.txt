add_library(LanewiseSimulator STATIC
  Accesses.cpp Dispatch.cpp Matrices.cpp Meter.cpp Races.cpp Scalars.cpp Shader.cpp Simulator.cpp
  Subgroup.cpp Tally.cpp)
# Unlike the compiler, the simulator spends its time in its own code.
target_compile_options(LanewiseSimulator PRIVATE -O2)
