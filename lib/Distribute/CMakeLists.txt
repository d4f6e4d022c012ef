lanewise_compiler_part(LanewiseDistribute
  Approximations.cpp AssignLayouts.cpp Barriers.cpp ChooseThreads.cpp Distribute.cpp FullMasks.cpp LaneLayouts.cpp
  Placement.cpp Prefetch.cpp RemoveConversions.cpp SinkLoads.cpp SplitEdges.cpp Staging.cpp
  ThreadLoops.cpp WorkgroupMemory.cpp)
