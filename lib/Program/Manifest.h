// `manifest.json` (docs/manifest.md): the names that its writer and its reader
// share.

#ifndef LANEWISE_PROGRAM_MANIFEST_H
#define LANEWISE_PROGRAM_MANIFEST_H

#include "Support/Json.h"
#include "lanewise/Program.h"

namespace lanewise {

constexpr int64_t manifestFormat = 1;
constexpr const char *manifestFile = "manifest.json";

template <>
inline constexpr auto namesOf<ValueKind> =
    std::array{"scalar", "tensor", "memref", "vector"};

template <>
inline constexpr auto namesOf<Buffer::Kind> =
    std::array{"argument", "temporary", "constant"};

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

/// A file that a manifest names, with a view of its contents in the program.
struct ProgramFile {
  std::string name;
  std::string_view contents;
};

/// One for each kernel, and then the data file if there is data.
std::vector<ProgramFile> filesOf(const Program &program);

uint32_t checksum(std::string_view contents);

std::string printManifest(const Program &program);

/// The `file` of a kernel or of the data, which must lie in the folder itself.
std::string readFileName(const JsonField &owner);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_MANIFEST_H
