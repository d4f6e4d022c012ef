lanewise_compiler_part(LanewiseLayout Layout.cpp LayoutBuilder.cpp LayoutText.cpp)
