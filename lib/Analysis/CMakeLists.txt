lanewise_compiler_part(LanewiseAnalysis Facts.cpp Index.cpp View.cpp)
