lanewise_compiler_part(LanewiseTileBuffers
  BufferChoices.cpp Bufferize.cpp BufferizeControlFlow.cpp Lifetimes.cpp Sizes.cpp)
