lanewise_compiler_part(LanewiseThreads
  Collectives.cpp
  EmulatedMatrices.cpp
  Lanes.cpp
  Matrices.cpp
  Reductions.cpp
  SplitMatrices.cpp)
