lanewise_compiler_part(LanewiseAnalysis
  Bounds.cpp CleanUp.cpp ConstantArrays.cpp Phis.cpp Effects.cpp Evaluate.cpp Facts.cpp Fold.cpp
  Footprint.cpp Index.cpp Num.cpp
  Iterations.cpp LaunchedKernel.cpp Levels.cpp LoopSizes.cpp Narrowing.cpp Polynomial.cpp ShapeQueries.cpp
  Simplify.cpp TensorViews.cpp View.cpp)
