lanewise_compiler_part(LanewiseImportTypes
  ExpandAccesses.cpp ExpandVectorMemrefs.cpp FixVscale.cpp PlainTypes.cpp)
