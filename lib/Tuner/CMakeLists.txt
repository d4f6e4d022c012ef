add_library(LanewiseTuner STATIC Tuner.cpp)
