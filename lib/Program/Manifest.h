// `manifest.json` (docs/manifest.md): the names that its writer and its reader
// share.

#ifndef LANEWISE_PROGRAM_MANIFEST_H
#define LANEWISE_PROGRAM_MANIFEST_H

#include "Support/Json.h"
#include "lanewise/Program.h"

namespace lanewise {

/// The newest. A program that needs nothing of it is written in format 1.
constexpr int64_t manifestFormat = 2;
constexpr const char *manifestFile = "manifest.json";

template <>
inline constexpr auto namesOf<ValueKind> =
    std::array{"scalar", "tensor", "memref", "vector"};

/// A manifest also has "constant" buffers, which spell out their global.
template <>
inline constexpr auto namesOf<Buffer::Kind> =
    std::array{"argument", "temporary", "global"};
constexpr const char *constantKind = "constant";

template <>
inline constexpr auto namesOf<Global::Start> =
    std::array{"data", "zeros", "weight", "weight_or_zeros"};

template <>
inline constexpr auto namesOf<Expr::Kind> =
    std::array{"constant", "variable", "add",  "sub",      "mul",     "div",
               "rem",      "divu",     "remu", "floordiv", "ceildiv", "min",
               "max",      "and",      "or",   "xor",      "shl",     "shr",
               "shru",     "eq",       "lt",   "ltu",      "select"};

/// In the order of `Step::action`.
constexpr std::array stepNames = {"set",    "allocate", "dispatch",
                                  "copy",   "write",    "read",
                                  "assert", "if",       "loop"};
/// Indexed by whether the kernel writes.
constexpr std::array accessNames = {"read", "read_write"};

/// A file that a manifest names, with views of its contents in the program.
struct ProgramFile {
  std::string name;
  std::vector<std::string_view> pieces;
};

/// One for each kernel, and then the data file if there is data.
std::vector<ProgramFile> filesOf(const Program &program);

uint32_t checksum(std::string_view contents);
uint32_t checksum(const SharedBytes &contents);

std::string printManifest(const Program &program);

/// The `file` of a kernel or of the data, which must lie in the folder itself.
std::string readFileName(const JsonField &owner);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_MANIFEST_H
