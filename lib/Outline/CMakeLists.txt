lanewise_compiler_part(LanewiseOutline EqualKernels.cpp Grids.cpp Outline.cpp Partition.cpp)
