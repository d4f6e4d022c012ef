add_subdirectory(lanewise)
add_subdirectory(lanewise-opt)
add_subdirectory(lanewise-cpu)
add_subdirectory(tidy-scope)
