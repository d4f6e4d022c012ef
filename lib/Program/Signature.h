// Whether arrays fit a program's arguments, and how they travel.

#ifndef LANEWISE_PROGRAM_SIGNATURE_H
#define LANEWISE_PROGRAM_SIGNATURE_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"

#include <span>

namespace lanewise {

/// Throws if `name` is no element type.
ElementType elementNamed(const std::string &name);

/// The type that stands for `element` in numpy.
ElementType travelsAs(ElementType element);
/// As in `float32`.
std::string numpyName(ElementType element);

/// Whether an integer type can hold `value`. A signless one holds both ranges.
bool holds(ElementType element, int64_t value, bool isUnsigned);

/// The bytes of an array. Throws if a size is negative or past any device.
int64_t checkedBytes(ElementType element, std::span<const int64_t> shape);

/// As in `tensor<?x4xf32>`.
std::string describe(const Argument &argument);

void checkArgumentCount(const Function &function, size_t count);
void checkResultCount(const Function &function, size_t count);

/// Throws unless `array` has the shape and element type of `argument`.
void checkType(const Argument &argument, size_t position, const Array &array);

/// Throws unless each array has its argument's type, and all its elements.
void checkArguments(const Function &function, std::span<const Array> arrays);

/// `array` with the element type of `argument`. Throws what it needs and what
/// it got if the shape differs, or the type is not the one that it travels as.
Array fitArgument(const Argument &argument, size_t position, Array array);

/// `array` in the type that it travels as.
Array widenForTravel(const Array &array);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_SIGNATURE_H
