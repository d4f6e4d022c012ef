lanewise_compiler_part(LanewiseVectors
  Access.cpp Allocations.cpp ApplyMasks.cpp Bitcast.cpp Cells.cpp Combine.cpp Decompose.cpp
  Exchange.cpp Generators.cpp LaneReduction.cpp Layouts.cpp Lowering.cpp Matrices.cpp
  MatrixExchange.cpp MatrixLowering.cpp Native.cpp Rearrangement.cpp Reduction.cpp Registers.cpp
  Spill.cpp SubgroupLimits.cpp Symbolic.cpp Team.cpp TransferOrder.cpp WideSums.cpp)
