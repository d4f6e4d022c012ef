lanewise_compiler_part(LanewiseStandalone
  FoldViews.cpp
  LowerTransfers.cpp
  Scratch.cpp)
