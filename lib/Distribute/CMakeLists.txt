lanewise_compiler_part(LanewiseDistribute
  Allocations.cpp Barriers.cpp Distribute.cpp Prefetch.cpp SinkLoads.cpp SplitEdges.cpp
  Staging.cpp ThreadLoops.cpp)
