// PyTorch asks a device's guard for the current device and stream, also in
// destructors. The guard that it offers to Python enters the interpreter for
// that, so Ctrl-C, or an exception in a hook, would abort the process. It also
// knows only one device.

#ifndef LANEWISE_PYTHON_GUARD_H
#define LANEWISE_PYTHON_GUARD_H

#include <nanobind/nanobind.h>

namespace lanewise {

void bindGuard(nanobind::module_ &module);

} // namespace lanewise

#endif // LANEWISE_PYTHON_GUARD_H
