lanewise_compiler_part(LanewiseTile
  BufferChoices.cpp Bufferize.cpp Fusion.cpp ParallelLoops.cpp PerElement.cpp
  Schedule.cpp Signature.cpp Tile.cpp Tiling.cpp Vectorize.cpp)
