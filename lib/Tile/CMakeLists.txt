add_subdirectory(Buffers)
lanewise_compiler_part(LanewiseTile
  Addresses.cpp ArgMax.cpp Fusion.cpp FusionRules.cpp Inlining.cpp
  Nest.cpp OnlineSoftmax.cpp ParallelLoops.cpp ProductSchedule.cpp Scalarize.cpp
  Signature.cpp SplitSum.cpp Tile.cpp TileBuilder.cpp TileOthers.cpp TileProducts.cpp Tiling.cpp
  Vectorize.cpp)
