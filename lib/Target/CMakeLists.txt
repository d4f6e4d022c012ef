add_library(LanewiseTarget STATIC BuiltIn.cpp Hardware.cpp Profile.cpp Tuning.cpp)
