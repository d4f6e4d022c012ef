lanewise_compiler_part(LanewiseVectors
  Access.cpp ApplyMasks.cpp Bitcast.cpp Cells.cpp Combine.cpp Decompose.cpp Exchange.cpp
  Generators.cpp LaneReduction.cpp Lowering.cpp Matrices.cpp MatrixAccess.cpp Placement.cpp
  Rearrangement.cpp Reduction.cpp Registers.cpp Spill.cpp Symbolic.cpp Team.cpp
  TransferOrder.cpp WideSums.cpp)
