add_subdirectory(lanewise)
add_subdirectory(lanewise-opt)
