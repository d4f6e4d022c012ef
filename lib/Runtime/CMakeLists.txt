add_library(LanewiseRuntime STATIC
  Adapter.cpp
  Caller.cpp
  Commands.cpp
  Context.cpp
  Device.cpp
  Executable.cpp
  Fork.cpp
  LoadedProgram.cpp
  Memory.cpp
  Pipeline.cpp
  PipelineCache.cpp
  Profiler.cpp
  Recorder.cpp
  Requirements.cpp
  Slots.cpp
  Vulkan.cpp)
target_link_libraries(LanewiseRuntime PUBLIC LanewiseProgram PRIVATE ${CMAKE_DL_LIBS})
