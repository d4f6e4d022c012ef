#include "Tensors.h"

#include "Program/Signature.h"
#include "Runtime/Fork.h"
#include "lanewise/Error.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <mutex>

using namespace lanewise;
namespace nb = nanobind;

/// No processor maps an address with this bit, so a stray access faults.
constexpr uintptr_t deviceBit = uintptr_t{1} << 62;
constexpr int offsetBits = 38;
constexpr size_t mostStorages = deviceBit >> offsetBits;
/// DLPack's `kDLExtDev`, which PyTorch takes for its PrivateUse1.
constexpr int32_t extensionDevice = 12;

namespace {

/// `DLManagedTensorVersioned`.
struct ManagedTensor {
  uint32_t major = 1, minor = 0;
  void *context = nullptr;
  void (*release)(ManagedTensor *) = nullptr;
  uint64_t flags = 0;
  DLTensor tensor;
};

/// The start of `DLPackExchangeAPI`.
struct Exchange {
  uint32_t major, minor;
  void *older, *allocate, *share;
  int (*toObject)(ManagedTensor *, void **);
  int (*describe)(void *, DLTensor *);
};

/// Tensors die on any thread, with or without the GIL.
class Storages {
public:
  uintptr_t add(TensorStorage storage) {
    std::scoped_lock held(lock);
    if (unused.empty()) {
      if (all.size() == mostStorages)
        throw OutOfMemory("there are ", mostStorages, " tensors on devices");
      unused.push_back(all.size());
      all.emplace_back();
    }
    size_t number = unused.back();
    unused.pop_back();
    all[number] = std::move(storage);
    return deviceBit | number << offsetBits;
  }

  void remove(uintptr_t address) {
    std::optional<TensorStorage> diesOutsideTheLock;
    std::scoped_lock held(lock);
    all[numberOf(address)].swap(diesOutsideTheLock);
    unused.push_back(numberOf(address));
  }

  template <typename Reader>
  auto read(uintptr_t address, Reader reader) {
    refuseAfterFork();
    std::scoped_lock held(lock);
    size_t number = numberOf(address);
    if (number >= all.size() || !all[number])
      throw Error("a tensor has no memory on the device");
    return reader(*all[number]);
  }

private:
  static size_t numberOf(uintptr_t address) {
    return (address ^ deviceBit) >> offsetBits;
  }

  std::mutex lock;
  std::vector<std::optional<TensorStorage>> all;
  std::vector<size_t> unused;
};

} // namespace

/// Never destroyed, since tensors may outlive this library's statics.
static Storages &storages() {
  static auto *table = new Storages;
  return *table;
}

static const Exchange *exchange = nullptr;
static PyTypeObject *tensorType = nullptr;

static int64_t bytesSpanned(std::span<const int64_t> shape,
                            const int64_t *strides, nb::dlpack::dtype dtype) {
  int64_t last = 0;
  bool overflows = false;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 0)
      return 0;
    int64_t span = 0;
    overflows |= __builtin_mul_overflow(shape[dim] - 1, strides[dim], &span) ||
                 __builtin_add_overflow(last, span, &last);
  }
  if (overflows || last >= int64_t{1} << 56)
    throw OutOfMemory("a tensor has more elements than any device holds");
  return (last + 1) * (dtype.bits / 8);
}

int64_t TensorLayout::storageBytes() const {
  return bytesSpanned(shape, strides.data(), dtype);
}

bool lanewise::isTensor(nb::handle object) {
  return PyObject_TypeCheck(object.ptr(), tensorType);
}

bool lanewise::describeTensor(nb::handle tensor, DLTensor &description) {
  if (exchange->describe(tensor.ptr(), &description) == 0)
    return true;
  PyErr_Clear();
  return false;
}

uintptr_t lanewise::addressOf(const DLTensor &tensor) {
  return std::bit_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

bool lanewise::isOnDevice(uintptr_t address) { return address & deviceBit; }

int64_t lanewise::offsetOf(uintptr_t address) {
  return static_cast<int64_t>(address & ((uintptr_t{1} << offsetBits) - 1));
}

TensorStorage lanewise::storageAt(uintptr_t address) {
  return storages().read(address, [](const TensorStorage &it) { return it; });
}

int64_t lanewise::storageBytesOf(const DLTensor &tensor) {
  uintptr_t address = addressOf(tensor);
  int64_t bytes = storages().read(
      address, [](const TensorStorage &it) { return it.array.shape[0]; });
  int64_t span = bytesSpanned({tensor.shape, size_t(tensor.ndim)},
                              tensor.strides, tensor.dtype);
  if (span > 0 && offsetOf(address) + span > bytes)
    throw Error("a tensor reaches past its storage, which was resized to ",
                bytes, " bytes");
  return bytes;
}

nb::object lanewise::makeTensor(const Device &device, ArrayView array,
                                const TensorLayout &layout) {
  array.element = {ElementType::Kind::Int, 8};
  array.shape = {layout.storageBytes()};
  uintptr_t address = storages().add({device, std::move(array)});
  auto release = [](ManagedTensor *dead) {
    // The lock may have been held at the fork.
    if (!isCutOffByFork())
      storages().remove(addressOf(dead->tensor));
    delete dead;
  };
  // PyTorch copies the sizes and strides at once.
  auto *managed = new ManagedTensor{
      .release = release,
      .tensor = {std::bit_cast<void *>(address),
                 {extensionDevice, layout.deviceIndex},
                 static_cast<int32_t>(layout.shape.size()),
                 layout.dtype,
                 const_cast<int64_t *>(layout.shape.data()),
                 const_cast<int64_t *>(layout.strides.data())}};
  void *object = nullptr;
  if (exchange->toObject(managed, &object) != 0)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject *>(object));
}

nb::object lanewise::makeEmptyTensor(const Device &device,
                                     const TensorLayout &layout) {
  return makeTensor(device, device.allocate(layout.storageBytes()), layout);
}

/// Between any two of the host and one device.
static void moveBytes(uintptr_t to, uintptr_t from, int64_t bytes) {
  auto onHost = [&](uintptr_t address) {
    return std::span(std::bit_cast<uint8_t *>(address), bytes);
  };
  TensorStorage storage = storageAt(isOnDevice(from) ? from : to);
  if (!isOnDevice(from))
    storage.device.write(storage.array, offsetOf(to), onHost(from));
  else if (!isOnDevice(to))
    storage.device.read(storage.array, offsetOf(from), onHost(to));
  else
    storage.device.copy(storage.array, offsetOf(from), storageAt(to).array,
                        offsetOf(to), bytes);
}

static ArrayView wholeStorage(nb::handle object, const std::string &element) {
  DLTensor tensor;
  describeTensor(object, tensor);
  ArrayView array = storageAt(addressOf(tensor)).array;
  array.element = elementNamed(element);
  array.shape[0] = storageBytesOf(tensor) / array.element.bytes();
  return array;
}

/// None unless its dimensions lie densely in that order, from the start of its
/// storage. A kernel may round the end of what it writes up.
static std::optional<ArrayView> denseArray(nb::handle object,
                                           const std::string &element,
                                           const std::vector<int> &order,
                                           bool isWritten) {
  DLTensor tensor;
  if (!describeTensor(object, tensor) || offsetOf(addressOf(tensor)) != 0)
    return std::nullopt;
  ArrayView array = wholeStorage(object, element);
  int64_t step = 1, room = array.shape[0];
  array.shape.resize(order.size());
  for (size_t place = order.size(); place-- > 0; step *= array.shape[place]) {
    array.shape[place] = tensor.shape[order[place]];
    if (array.shape[place] != 1 && tensor.strides[order[place]] != step)
      return std::nullopt;
  }
  return isWritten && step != room ? std::nullopt : std::optional(array);
}

/// The address of its storage, its offset there and the storage's size, in
/// bytes. None if it is not on a device.
static nb::object placeOf(nb::handle object) {
  DLTensor tensor;
  if (!isTensor(object) || !describeTensor(object, tensor) ||
      !isOnDevice(addressOf(tensor)))
    return nb::none();
  uintptr_t address = addressOf(tensor);
  return nb::make_tuple(address - offsetOf(address), offsetOf(address),
                        storageBytesOf(tensor));
}

void lanewise::bindTensors(nb::module_ &module) {
  module.def("use_tensors", [](nb::type_object type) {
    auto *table = static_cast<const Exchange *>(PyCapsule_GetPointer(
        type.attr("__dlpack_c_exchange_api__").ptr(), "dlpack_exchange_api"));
    while (table && table->major > 1)
      table = static_cast<const Exchange *>(table->older);
    if (!table)
      throw Error("this PyTorch has no version 1 of DLPack; update Lanewise");
    exchange = table;
    tensorType = reinterpret_cast<PyTypeObject *>(type.release().ptr());
  });
  nb::class_<TensorLayout>(module, "Layout")
      .def("__init__", [](TensorLayout *layout, int32_t deviceIndex,
                          std::pair<uint8_t, uint8_t> codeAndBits,
                          std::vector<int64_t> shape,
                          std::vector<int64_t> strides) {
        new (layout) TensorLayout{deviceIndex,
                                  {codeAndBits.first, codeAndBits.second, 1},
                                  std::move(shape),
                                  std::move(strides)};
      });
  module.def("make_tensor", &makeTensor);
  module.def("make_empty_tensor", &makeEmptyTensor);
  module.def("place_of", &placeOf, nb::arg().none());
  module.def("whole_storage", &wholeStorage);
  module.def("dense_array", &denseArray);
  module.def("move_bytes", &moveBytes,
             nb::call_guard<nb::gil_scoped_release>());
}
