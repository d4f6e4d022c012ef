# Only scripts/lint builds this, and installs Clang's headers for it.
add_library(TidyScope MODULE EXCLUDE_FROM_ALL Plugin.cpp)
target_link_libraries(TidyScope PRIVATE MLIRHeaders)
