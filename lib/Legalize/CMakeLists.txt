add_subdirectory(Threads)
add_subdirectory(Memory)
add_subdirectory(Numbers)
