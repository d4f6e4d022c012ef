lanewise_compiler_part(LanewiseReference
  ArrayOps.cpp
  Bounds.cpp
  Collectives.cpp
  Compare.cpp
  Evaluate.cpp
  Harness.cpp
  Launches.cpp
  Lockstep.cpp
  Math.cpp
  Matrices.cpp
  Speller.cpp
  StockTools.cpp
  Types.cpp
  VectorAccesses.cpp
  VectorArithmetic.cpp)
target_link_libraries(LanewiseReference PRIVATE LanewiseProgram)
