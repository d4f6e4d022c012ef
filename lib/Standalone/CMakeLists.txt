lanewise_compiler_part(LanewiseStandalone
  FoldViews.cpp
  Footprint.cpp
  LowerTransfers.cpp
  Scratch.cpp)
