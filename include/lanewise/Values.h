// Arrays to and from what users have: `.npy` files and text. Throws `Error`.

#ifndef LANEWISE_VALUES_H
#define LANEWISE_VALUES_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace lanewise {

/// Reads any version, byte order and axis order. numpy's `bool` becomes `i1`,
/// `intN` becomes `iN`, and `uintN` becomes `uiN`.
Array readNpy(const std::filesystem::path &path);

/// Writes `bf16` as float32, and an odd width as the next wider integer.
void writeNpy(const std::filesystem::path &path, const Array &array);

/// `text` is a `.npy` path, IREE's spelling, or a number of type `bare`.
Array parseValue(const std::string &text, ElementType bare);

/// One array for each argument, of its element type, from one text each.
std::vector<Array> parseArguments(const Function &function,
                                  std::span<const std::string> texts);

/// The same small values on every call. Every shape must be static.
std::vector<Array> randomArguments(const Function &function);

/// IREE's spelling, with the middle of a long array left out.
std::string summarize(const Array &array);

} // namespace lanewise

#endif // LANEWISE_VALUES_H
