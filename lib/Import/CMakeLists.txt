add_subdirectory(Types)
lanewise_compiler_part(LanewiseImport Import.cpp Inline.cpp Normalize.cpp Refusals.cpp)
