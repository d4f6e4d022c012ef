add_library(LanewiseSupport STATIC Files.cpp Json.cpp)
