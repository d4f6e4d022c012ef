// What other frameworks export, and the tool that makes Lanewise's input of it.

#ifndef LANEWISE_SUPPORT_EXPORTS_H
#define LANEWISE_SUPPORT_EXPORTS_H

#include <string>
#include <string_view>

namespace lanewise {

/// What a file is and what to do with it, or nothing if it may be MLIR.
std::string describeIfNotMlir(std::string_view contents);

/// What to do about an unknown dialect that `text` names in quotes.
std::string remedyForDialect(std::string_view text);

} // namespace lanewise

#endif // LANEWISE_SUPPORT_EXPORTS_H
