// PyTorch's tensors, through DLPack's table of C functions, which stays the
// same from release to release. So nothing here links to PyTorch.
//
// A storage on a device gets an address that no host has: its number, and below
// that an offset. PyTorch's own arithmetic on addresses then makes the views.

#ifndef LANEWISE_PYTHON_TENSORS_H
#define LANEWISE_PYTHON_TENSORS_H

#include "lanewise/Runtime.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace lanewise {

using DLTensor = nanobind::dlpack::dltensor;

struct TensorStorage {
  Device device;
  /// Of bytes.
  ArrayView array;
};

/// How a new tensor lies in its storage.
struct TensorLayout {
  int32_t deviceIndex = 0;
  nanobind::dlpack::dtype dtype;
  std::vector<int64_t> shape, strides;

  int64_t storageBytes() const;
};

bool isTensor(nanobind::handle object);
/// False if DLPack cannot describe it. It holds while the tensor is unchanged.
bool describeTensor(nanobind::handle tensor, DLTensor &description);

uintptr_t addressOf(const DLTensor &tensor);
bool isOnDevice(uintptr_t address);
/// In bytes, from the start of its storage.
int64_t offsetOf(uintptr_t address);
TensorStorage storageAt(uintptr_t address);
/// Of a tensor on a device. Throws if its storage has shrunk below it.
int64_t storageBytesOf(const DLTensor &tensor);

/// `array` becomes its storage.
nanobind::object makeTensor(const Device &device, ArrayView array,
                            const TensorLayout &layout);
nanobind::object makeEmptyTensor(const Device &device,
                                 const TensorLayout &layout);

void bindTensors(nanobind::module_ &module);

} // namespace lanewise

#endif // LANEWISE_PYTHON_TENSORS_H
