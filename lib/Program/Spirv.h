// Drivers trust a kernel and its description, and crash if either is wrong.

#ifndef LANEWISE_PROGRAM_SPIRV_H
#define LANEWISE_PROGRAM_SPIRV_H

#include "lanewise/Program.h"

namespace lanewise {

/// Sets the code of `kernel`. Throws the rest of a sentence about the file,
/// unless that is a whole module that uses only what `kernel` lists.
void setSpirv(Kernel &kernel, std::string_view file);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_SPIRV_H
