// An eager op that has been called with these sizes before: from its arguments
// to its results, with no Python in between.

#ifndef LANEWISE_PYTHON_LAUNCHES_H
#define LANEWISE_PYTHON_LAUNCHES_H

#include <nanobind/nanobind.h>

namespace lanewise {

void bindLaunches(nanobind::module_ &module);

} // namespace lanewise

#endif // LANEWISE_PYTHON_LAUNCHES_H
