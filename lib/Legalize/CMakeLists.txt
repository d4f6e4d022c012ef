add_subdirectory(Threads)
add_subdirectory(Memory)
add_subdirectory(Numbers)
lanewise_compiler_part(LanewiseLegalize Legalize.cpp)
