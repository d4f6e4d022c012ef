add_subdirectory(Buffers)
add_subdirectory(Fusion)
lanewise_compiler_part(LanewiseTile
  Addresses.cpp ArgMax.cpp BuildNests.cpp Extents.cpp Folds.cpp KeyMasks.cpp Layouts.cpp Nest.cpp
  ParallelLoops.cpp Patches.cpp Scalarize.cpp Siblings.cpp Signature.cpp SkippedKeys.cpp Split.cpp
  Streams.cpp Tile.cpp TileBuilder.cpp TileOthers.cpp TileProducts.cpp TileWindows.cpp Tiling.cpp
  Vectorize.cpp VectorizeReductions.cpp VerifyNests.cpp)
