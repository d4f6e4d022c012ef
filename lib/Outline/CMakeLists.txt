lanewise_compiler_part(LanewiseOutline Grids.cpp Outline.cpp Partition.cpp )
