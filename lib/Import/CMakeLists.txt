add_subdirectory(Types)
lanewise_compiler_part(LanewiseImport
  ArrayOps.cpp Constants.cpp Import.cpp Inline.cpp Normalize.cpp Refusals.cpp Sizes.cpp)
