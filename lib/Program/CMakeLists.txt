add_library(LanewiseProgram STATIC Array.cpp)
