lanewise_compiler_part(LanewiseTileFusion
  Attention.cpp Candidates.cpp Digits.cpp Factors.cpp Fusion.cpp Graph.cpp Grids.cpp Inlining.cpp
  Legality.cpp Maximum.cpp Online.cpp Savings.cpp Scores.cpp SharedLoads.cpp)
