lanewise_compiler_part(LanewiseTileFusion
  Digits.cpp Factors.cpp Fusion.cpp Inlining.cpp Maximum.cpp Online.cpp Rules.cpp Scores.cpp
  SharedLoads.cpp)
