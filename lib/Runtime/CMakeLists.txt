add_library(LanewiseRuntime STATIC
  Adapter.cpp
  Commands.cpp
  Context.cpp
  Executable.cpp
  Memory.cpp
  Pipeline.cpp
  Profiler.cpp
  Recorder.cpp
  Requirements.cpp
  Vulkan.cpp)
target_link_libraries(LanewiseRuntime PUBLIC LanewiseProgram PRIVATE ${CMAKE_DL_LIBS})
