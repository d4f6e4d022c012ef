add_library(LanewiseRuntime STATIC
  Adapter.cpp
  Batch.cpp
  Block.cpp
  Caller.cpp
  Commands.cpp
  Context.cpp
  Device.cpp
  Event.cpp
  Executable.cpp
  Fork.cpp
  Heap.cpp
  LoadedProgram.cpp
  Memory.cpp
  Outcome.cpp
  Pipeline.cpp
  PipelineCache.cpp
  PlanFacts.cpp
  Profiler.cpp
  Queue.cpp
  Requirements.cpp
  Slots.cpp
  Submitter.cpp
  Vulkan.cpp)
target_link_libraries(LanewiseRuntime PRIVATE ${CMAKE_DL_LIBS})
