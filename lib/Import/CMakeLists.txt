add_subdirectory(Types)
lanewise_compiler_part(LanewiseImport
  ArrayOps.cpp Constants.cpp Globals.cpp Import.cpp Inline.cpp Limits.cpp Normalize.cpp Refusals.cpp
  Simplify.cpp Sizes.cpp)
