add_library(LanewiseProgram STATIC
  Array.cpp
  Functions.cpp
  Hazards.cpp
  Load.cpp
  Npy.cpp
  Plan.cpp
  Random.cpp
  Rebind.cpp
  Save.cpp
  Signature.cpp
  Spirv.cpp
  Text.cpp
  Weights.cpp
  WriteManifest.cpp)
target_link_libraries(LanewiseProgram PRIVATE z)
