add_library(LanewiseSupport STATIC Exports.cpp Files.cpp Json.cpp ProgressLine.cpp SharedBytes.cpp)
