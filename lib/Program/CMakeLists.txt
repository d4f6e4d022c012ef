add_library(LanewiseProgram STATIC
  Array.cpp
  Load.cpp
  Npy.cpp
  Plan.cpp
  Random.cpp
  Save.cpp
  Signature.cpp
  Spirv.cpp
  Text.cpp
  WriteManifest.cpp)
target_link_libraries(LanewiseProgram PUBLIC LanewiseTarget PRIVATE z)
