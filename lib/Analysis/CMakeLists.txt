lanewise_compiler_part(LanewiseAnalysis
  CleanUp.cpp Edges.cpp Effects.cpp Facts.cpp Footprint.cpp Index.cpp Iterations.cpp
  LaunchedKernel.cpp ShapeQueries.cpp View.cpp)
