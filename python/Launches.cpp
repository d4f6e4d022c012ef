#include "Launches.h"

#include "Program/Signature.h"
#include "Tensors.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <unordered_map>

using namespace lanewise;
namespace nb = nanobind;

/// Of one op. Sizes that keep changing must not fill the memory.
constexpr size_t mostLaunches = 512;

namespace {

/// An argument that may change while the launch stays: a tensor, a float, or
/// the `bytes` of a number.
struct Leaf {
  nb::handle object;
  /// Of a tensor's first element.
  uintptr_t address = 0;
};

/// An op's arguments, as their leaves and a key for all else.
struct Arguments {
  std::vector<Leaf> leaves;
  std::string key;
  bool keysFloats = false;
  /// Whether the key tells all that a launch depends on.
  bool isKeyed = true;

  Arguments(nb::handle everything, bool keysFloats) : keysFloats(keysFloats) {
    constexpr size_t usualLeaves = 8, usualKey = 256;
    leaves.reserve(usualLeaves);
    key.reserve(usualKey);
    add(everything);
  }

private:
  template <typename... Parts>
  void note(const Parts &...parts) {
    (key.append(reinterpret_cast<const char *>(&parts), sizeof(parts)), ...);
  }
  void addTensor(nb::handle object);
  void add(nb::handle object);
};

/// One argument of the program.
struct Operand {
  enum class Source : uint8_t { Array, Storage, Offset, Number, Constant };

  Source source;
  /// The place of a leaf, or the constant.
  int64_t number;
  ElementType element;
  /// Of an array. For an offset, the bytes of an element.
  std::vector<int64_t> shape;
  bool isWritten = false;
};

/// A new tensor, which takes the program's next result unless it is empty; the
/// place of a leaf; or None.
using Output = std::optional<std::variant<TensorLayout, int64_t>>;

struct Launch {
  Device device;
  /// None if there is nothing to compute.
  nb::object executable;
  std::vector<Operand> operands;
  std::vector<Output> outputs;

  /// NotImplemented if it would write a storage that it also takes otherwise.
  nb::object run(std::span<const Leaf> leaves) const;

private:
  bool hasOverlap(std::span<const Leaf> leaves) const;
};

class Launches {
public:
  nb::object run(nb::handle arguments) const {
    Arguments given(arguments, keysFloats);
    auto found = given.isKeyed ? known.find(given.key) : known.end();
    if (found == known.end())
      return nb::not_implemented();
    // Another thread may drop it meanwhile.
    return std::shared_ptr(found->second)->run(given.leaves);
  }

  /// Runs it too.
  nb::object add(nb::handle arguments, const Launch &launch, bool needsFloats) {
    if (known.size() >= mostLaunches || needsFloats > keysFloats)
      known.clear();
    keysFloats |= needsFloats;
    Arguments given(arguments, keysFloats);
    if (given.isKeyed)
      known[given.key] = std::make_shared<Launch>(launch);
    return launch.run(given.leaves);
  }

  void clear() { known.clear(); }

private:
  std::unordered_map<std::string, std::shared_ptr<Launch>> known;
  bool keysFloats = false;
};

} // namespace

/// Null unless a profiler wants the times of kernels.
static nb::handle observer;

void Arguments::addTensor(nb::handle object) {
  DLTensor tensor;
  // DLPack does not tell whether a complex tensor is a lazy conjugate.
  isKeyed &= describeTensor(object, tensor) &&
             tensor.dtype.code !=
                 static_cast<uint8_t>(nb::dlpack::dtype_code::Complex);
  uintptr_t address = addressOf(tensor);
  leaves.push_back({object, address});
  note('T', tensor.device, tensor.dtype, tensor.ndim);
  int64_t bytes = tensor.dtype.bits / 8;
  for (int32_t dim = 0; dim < tensor.ndim; ++dim) {
    note(tensor.shape[dim], tensor.strides[dim]);
    bytes *= tensor.shape[dim];
  }
  if (isOnDevice(address))
    note(offsetOf(address) == 0, bytes == storageBytesOf(tensor));
}

void Arguments::add(nb::handle object) {
  PyObject *raw = object.ptr();
  if (PyLong_Check(raw)) {
    int overflows = 0;
    note(PyBool_Check(raw) ? 'B' : 'I',
         PyLong_AsLongLongAndOverflow(raw, &overflows));
    isKeyed &= !overflows;
  } else if (PyFloat_Check(raw)) {
    leaves.push_back({object});
    note('F', keysFloats ? PyFloat_AS_DOUBLE(raw) : 0.0);
  } else if (PyList_Check(raw) || PyTuple_Check(raw)) {
    for (PyObject *item :
         std::span(PySequence_Fast_ITEMS(raw), PySequence_Fast_GET_SIZE(raw)))
      note('['), add(item);
    note(']');
  } else if (PyDict_Check(raw)) {
    for (auto [name, value] : nb::borrow<nb::dict>(object))
      add(name), add(value);
  } else if (isTensor(object)) {
    addTensor(object);
  } else if (PyBytes_Check(raw)) {
    leaves.push_back({object});
    note('N');
  } else {
    // Names, types, layouts and devices.
    note('O', reinterpret_cast<uintptr_t>(Py_TYPE(raw)), nb::hash(object));
    isKeyed &= !PyComplex_Check(raw);
  }
}

/// The call goes to the device with those around it.
static std::vector<ArrayView> callLater(nb::handle executable,
                                        std::span<const ArrayView> arguments) {
  auto &callee = nb::cast<Executable &>(executable);
  if (!observer) {
    nb::gil_scoped_release released;
    return callee.call(arguments, ResultsFor::Device, Submit::Later);
  }
  nb::object told = nb::borrow(observer);
  std::vector<DispatchTime> times;
  std::vector<ArrayView> results;
  {
    nb::gil_scoped_release released;
    results = callee.callTimed(arguments, times);
  }
  nb::list rows;
  for (auto [step, deviceMs] : times)
    rows.append(nb::make_tuple(callee.program().kernels[step->kernel].name,
                               step->op, step->layer, deviceMs));
  told(rows);
  return results;
}

bool Launch::hasOverlap(std::span<const Leaf> leaves) const {
  auto startOf = [&](const Operand &operand) {
    uintptr_t address = leaves[operand.number].address;
    return address - offsetOf(address);
  };
  for (const Operand &written : operands)
    for (const Operand &other : operands)
      if (written.isWritten && &other != &written &&
          other.source <= Operand::Source::Storage &&
          startOf(other) == startOf(written))
        return true;
  return false;
}

/// `word` is room for a number.
static ArrayView viewOf(const Operand &operand, std::span<const Leaf> leaves,
                        int64_t &word) {
  using enum Operand::Source;
  ArrayView view{operand.element, {}, reinterpret_cast<uint8_t *>(&word)};
  if (operand.source == Constant) {
    word = operand.number;
    return view;
  }
  const auto &[object, address] = leaves[operand.number];
  if (operand.source == Offset) {
    word = offsetOf(address) / operand.shape[0];
  } else if (isOnDevice(address)) {
    view = storageAt(address).array;
    view.element = operand.element;
    if (operand.source == Array)
      view.shape = operand.shape;
    else
      view.shape[0] /= view.element.bytes();
  } else if (address) {
    view.host = std::bit_cast<uint8_t *>(address);
  } else if (PyBytes_Check(object.ptr())) {
    view.host = reinterpret_cast<uint8_t *>(PyBytes_AS_STRING(object.ptr()));
  } else if (double real = PyFloat_AsDouble(object.ptr());
             view.element.bits == 64) {
    word = std::bit_cast<int64_t>(real);
  } else {
    word = std::bit_cast<int32_t>(static_cast<float>(real));
  }
  return view;
}

nb::object Launch::run(std::span<const Leaf> leaves) const {
  if (hasOverlap(leaves))
    return nb::not_implemented();
  std::vector<ArrayView> views, results;
  std::vector<int64_t> words(operands.size());
  views.reserve(operands.size());
  for (const Operand &operand : operands)
    views.push_back(viewOf(operand, leaves, words[views.size()]));
  if (!executable.is_none())
    results = callLater(executable, views);

  auto next = results.begin();
  auto objectFor = [&](const Output &output) -> nb::object {
    if (!output)
      return nb::none();
    if (const auto *place = std::get_if<int64_t>(&*output))
      return nb::borrow(leaves[*place].object);
    const auto &layout = std::get<TensorLayout>(*output);
    return layout.storageBytes() == 0
               ? makeEmptyTensor(device, layout)
               : makeTensor(device, std::move(*next++), layout);
  };
  if (outputs.size() < 2)
    return outputs.empty() ? nb::none() : objectFor(outputs.front());
  nb::list all;
  for (const Output &output : outputs)
    all.append(objectFor(output));
  return nb::tuple(all);
}

void lanewise::bindLaunches(nb::module_ &module) {
  nb::enum_<Operand::Source>(module, "Source")
      .value("ARRAY", Operand::Source::Array)
      .value("STORAGE", Operand::Source::Storage)
      .value("OFFSET", Operand::Source::Offset)
      .value("NUMBER", Operand::Source::Number)
      .value("CONSTANT", Operand::Source::Constant);
  nb::class_<Operand>(module, "Operand")
      .def("__init__", [](Operand *operand, Operand::Source source,
                          int64_t number, const std::string &element,
                          std::vector<int64_t> shape, bool isWritten) {
        new (operand) Operand{source, number, elementNamed(element),
                              std::move(shape), isWritten};
      });
  nb::class_<Launch>(module, "Launch")
      .def(nb::init<Device, nb::object, std::vector<Operand>,
                    std::vector<Output>>(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("run", [](const Launch &launch, nb::handle arguments) {
        return launch.run(Arguments(arguments, false).leaves);
      });
  nb::class_<Launches>(module, "Launches")
      .def(nb::init())
      .def("run", &Launches::run)
      .def("add", &Launches::add)
      .def("clear", &Launches::clear);
  module.def("call_later", [](nb::handle executable,
                              const std::vector<ArrayView> &arguments) {
    return callLater(executable, arguments);
  });
  module.def(
      "observe_kernels",
      [](nb::object told) {
        std::exchange(observer, told.is_none() ? nb::handle() : told.release())
            .dec_ref();
      },
      nb::arg().none());
}
