add_library(LanewiseTarget STATIC BuiltIn.cpp Profile.cpp Tuning.cpp)
target_link_libraries(LanewiseTarget PUBLIC LanewiseSupport)
