// `lanewise._native`: the compiler and the runtime, on contiguous arrays. The
// package around it takes whatever else users have.

#include "Guard.h"
#include "Launches.h"
#include "Program/Manifest.h"
#include "Program/Signature.h"
#include "Runtime/Fork.h"
#include "Simulator/Simulator.h"
#include "Support/ProgressLine.h"
#include "Target/Profile.h"
#include "Tensors.h"
#include "Tuner/Tuner.h"
#include "lanewise/Compiler.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Runtime.h"
#include "lanewise/Tuning.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <map>

using namespace lanewise;
namespace nb = nanobind;
using Kind = ElementType::Kind;
using Code = nb::dlpack::dtype_code;
using Contiguous = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using NumpyArray = nb::ndarray<nb::numpy>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Messages quote the user's source, which need not be UTF-8.
static nb::str decode(const std::string &text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

static ArrayView viewOf(const Contiguous &array) {
  nb::dlpack::dtype dtype = array.dtype();
  auto is = [&](Code code) { return dtype.code == static_cast<uint8_t>(code); };
  bool isComplex = is(Code::Complex);
  Kind kind = is(Code::Float) || isComplex ? Kind::Float
              : is(Code::UInt)             ? Kind::Unsigned
                                           : Kind::Int;
  return {{kind, is(Code::Bool) ? 1 : dtype.bits >> isComplex, isComplex},
          {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          static_cast<uint8_t *>(const_cast<void *>(array.data()))};
}

static ArrayView viewOf(Array &array) {
  return {array.element, array.shape, array.bytes.data()};
}

static Array copyOf(const ArrayView &view) {
  return {view.element, view.shape, {view.host, view.host + view.bytes()}};
}

static Array forTravel(Array array) {
  return array.element == travelsAs(array.element) ? std::move(array)
                                                   : widenForTravel(array);
}

static NumpyArray download(const Device &device, const ArrayView &view) {
  auto array = std::make_unique<Array>();
  {
    nb::gil_scoped_release released;
    *array = forTravel(device.download(view));
    // numpy takes a null pointer to mean no array.
    array->bytes.reserve(1);
  }
  ElementType element = array->element;
  Code code = element.isBool()                 ? Code::Bool
              : element.isComplex              ? Code::Complex
              : element.isFloat()              ? Code::Float
              : element.kind == Kind::Unsigned ? Code::UInt
                                               : Code::Int;
  nb::dlpack::dtype dtype{static_cast<uint8_t>(code),
                          static_cast<uint8_t>(8 * element.bytes()), 1};
  std::vector<size_t> shape(view.shape.begin(), view.shape.end());
  void *elements = array->bytes.data();
  nb::capsule owner(array.release(), [](void *owned) noexcept {
    delete static_cast<Array *>(owned);
  });
  return {elements, shape.size(), shape.data(), owner, nullptr, dtype};
}

static ArrayView upload(const Device &device, const Contiguous &array,
                        const std::optional<std::string> &element) {
  ArrayView view = viewOf(array);
  if (!element || *element == view.element.name())
    return device.upload(view);
  Array converted =
      fitArgument({ValueKind::Tensor, *element, view.shape}, 0, copyOf(view));
  return device.upload(viewOf(converted));
}

/// Each operand is a `Buffer` or a contiguous array, writable for a memref.
static std::vector<ArrayView> call(Executable &executable,
                                   const nb::list &operands, bool onDevice) {
  const Function &function = executable.function();
  checkArgumentCount(function, operands.size());
  std::vector<Contiguous> arrays;
  std::vector<ArrayView> given;
  for (nb::handle operand : operands)
    given.push_back(nb::isinstance<ArrayView>(operand)
                        ? nb::cast<ArrayView>(operand)
                        : viewOf(arrays.emplace_back(
                              nb::cast<Contiguous>(operand, false))));

  nb::gil_scoped_release released;
  std::vector<ArrayView> views = given;
  std::map<size_t, Array> converted;
  for (size_t i = 0; i < given.size(); ++i)
    if (const Argument &argument = function.arguments[i];
        !given[i].buffer && given[i].element.name() != argument.element)
      views[i] =
          viewOf(converted[i] = fitArgument(argument, i, copyOf(given[i])));
  std::vector<ArrayView> results =
      executable.call(views, onDevice ? ResultsFor::Device : ResultsFor::Host);
  for (auto &[i, array] : converted)
    if (function.arguments[i].kind == ValueKind::Memref)
      std::ranges::copy(forTravel(std::move(array)).bytes, given[i].host);
  return results;
}

/// The program, and the compiler's warnings.
static std::pair<Program, nb::str> compileSource(const std::string &name,
                                                 const nb::bytes &contents,
                                                 CompileOptions options) {
  Source source{name, {contents.c_str(), contents.size()}};
  Compiled<Program> compiled;
  {
    nb::gil_scoped_release released;
    ProgressLine line;
    options.progress = line.callback();
    compiled = compile(source, options);
  }
  if (!compiled.value)
    throw Error(compiled.diagnostics);
  return {std::move(*compiled.value), decode(compiled.diagnostics)};
}

static void bindError(nb::module_ &module) {
  PyObject *type = PyErr_NewExceptionWithDoc(
      "lanewise.Error",
      "A refusal or a device fault, with its cause and remedy.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  static nb::handle memoryError = type;
  module.def("use_memory_error",
             [](nb::type_object kind) { memoryError = kind.release(); });
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *raised) {
        try {
          std::rethrow_exception(thrown);
        } catch (const OutOfMemory &error) {
          PyErr_SetObject(memoryError.ptr(), decode(error.what()).ptr());
        } catch (const Error &error) {
          PyErr_SetObject(static_cast<PyObject *>(raised),
                          decode(error.what()).ptr());
        }
      },
      type);
}

static void bindPrograms(nb::module_ &module) {
  nb::class_<Target>(module, "Target")
      .def_ro("name", &Target::name)
      .def_prop_ro("profile",
                   [](const Target &it) { return printJson(toJson(it)); });
  nb::class_<Argument>(module, "Argument")
      .def_ro("element", &Argument::element)
      .def_prop_ro("kind", [](const Argument &it) { return nameOf(it.kind); })
      .def_prop_ro("dtype",
                   [](const Argument &it) {
                     return numpyName(elementNamed(it.element));
                   })
      .def("__str__", [](const Argument &it) { return describe(it); });
  nb::class_<Function>(module, "Function")
      .def_ro("name", &Function::entry)
      .def_ro("arguments", &Function::arguments, nb::rv_policy::copy)
      .def("check_argument_count", &checkArgumentCount);
  nb::class_<Program>(module, "Program")
      .def_ro("target", &Program::target)
      .def_prop_ro("has_state",
                   [](const Program &it) {
                     return std::ranges::any_of(it.globals, &Global::isMutable);
                   })
      .def_prop_ro("function_names",
                   [](const Program &it) {
                     std::vector<std::string> names;
                     for (const Function *function : it.functions())
                       names.push_back(function->entry);
                     return names;
                   })
      .def("function", &Program::function, nb::rv_policy::reference_internal)
      .def("fill_weights", &fillWeights)
      .def("fill_external_weights", &fillExternalWeights)
      .def("save", &saveProgram, WithoutGil());
  nb::class_<Weight>(module, "Weight")
      .def("__init__", [](Weight *weight, std::string element,
                          std::vector<int64_t> shape, const Contiguous &bytes) {
        std::span range(static_cast<const uint8_t *>(bytes.data()),
                        bytes.nbytes());
        new (weight) Weight{std::move(element),
                            std::move(shape),
                            {std::make_shared<Contiguous>(bytes), range}};
      });
  module.def("load_weights", &loadWeights);
  module.def("load_target", &loadTarget);
  module.def("load", &loadProgram, WithoutGil());
}

/// Each has its element's name, its shape and its bytes.
using RawArrays =
    std::vector<std::tuple<std::string, std::vector<int64_t>, nb::bytes>>;

static std::vector<Array> toArrays(const RawArrays &given) {
  std::vector<Array> arrays;
  for (const auto &[element, shape, bytes] : given) {
    const auto *first = static_cast<const uint8_t *>(bytes.data());
    arrays.push_back(
        {elementNamed(element), shape, {first, first + bytes.size()}});
  }
  return arrays;
}

static void bindCompiler(nb::module_ &module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def("__init__",
           [](CompileOptions *options, const Target &target) {
             new (options) CompileOptions{target};
           })
      .def_rw("entry", &CompileOptions::entry)
      .def_rw("more_entries", &CompileOptions::moreEntries)
      .def_rw("schedule", &CompileOptions::schedule)
      .def_rw("vscale", &CompileOptions::vscale)
      .def_rw("fast_math", &CompileOptions::fastMath)
      .def_rw("checks", &CompileOptions::checks)
      .def_rw("f64_as_f32", &CompileOptions::f64AsF32)
      .def_rw("weights", &CompileOptions::weights)
      .def_rw("external_weights", &CompileOptions::externalWeights)
      .def("emulate_on",
           [](CompileOptions &it, const Target &own) {
             it.target.adoptFaultsOf(own);
             it.emulateOn = own;
           })
      .def("donate",
           [](CompileOptions &it, const std::string &text) {
             it.donations.push_back(parseDonation(text));
           })
      .def("load_tuning",
           [](CompileOptions &it, const std::filesystem::path &file) {
             it.tuned = loadTuning(file, it.target);
           });
  module.def("compile", &compileSource);
  module.def("tune", [](const nb::bytes &text, const CompileOptions &options,
                        const Device &device, const RawArrays &given,
                        const std::filesystem::path &file, double seconds) {
    std::string contents(text.c_str(), text.size());
    std::vector<Array> arguments = toArrays(given);
    nb::gil_scoped_release released;
    return tune({device, options,
                 [&](const CompileOptions &settings) {
                   return explain({"<graph>", contents}, settings, false);
                 },
                 [&](const Program &) { return std::move(arguments); }, file,
                 seconds});
  });
  module.def("simulate", [](const Program &program, const RawArrays &given) {
    std::vector<Array> arguments = toArrays(given);
    Outputs outputs;
    {
      nb::gil_scoped_release released;
      outputs = cpu::simulate(program, arguments);
    }
    nb::list memrefs;
    for (const std::optional<Array> &each : outputs.arguments)
      if (each)
        memrefs.append(nb::bytes(each->bytes.data(), each->bytes.size()));
    return memrefs;
  });
}

static void bindDevices(nb::module_ &module) {
  // PyTorch has types that numpy lacks, so its tensors come by their addresses.
  nb::class_<ArrayView>(module, "Buffer")
      .def_static("at",
                  [](uintptr_t address, const std::string &element,
                     std::vector<int64_t> shape) {
                    return ArrayView{elementNamed(element), std::move(shape),
                                     std::bit_cast<uint8_t *>(address)};
                  })
      .def_ro("shape", &ArrayView::shape)
      .def_prop_ro("element",
                   [](const ArrayView &it) { return it.element.name(); })
      .def_prop_ro("dtype",
                   [](const ArrayView &it) { return numpyName(it.element); });
  nb::class_<Device>(module, "Device")
      .def(
          "__init__",
          [](Device *device, int64_t index, bool usesStaging) {
            new (device) Device(DeviceOptions{
                .selector = std::to_string(index),
                .useUnifiedMemory = !usesStaging,
                .progress = ProgressLine::whenNeeded("Building")});
          },
          WithoutGil())
      .def_prop_ro("target", [](const Device &it) { return it.info().target; })
      .def("upload", &upload, nb::arg("array").noconvert(),
           nb::arg("element").none(), WithoutGil())
      .def("download", &download)
      .def(
          "download_to",
          [](const Device &it, const ArrayView &from, const ArrayView &to) {
            it.download(from, std::span(to.host, to.bytes()));
          },
          WithoutGil())
      .def("synchronize", &Device::synchronize, WithoutGil())
      .def("flush", &Device::flush, WithoutGil())
      .def("keep_memory", &Device::keepMemory)
      .def("shrink", &Device::shrink, WithoutGil())
      .def("memory_use", &Device::memoryUse, WithoutGil())
      .def("reset_peaks", &Device::resetPeaks, WithoutGil())
      .def("counters", &Device::counters)
      .def_prop_ro("is_lost", &Device::isLost);
  nb::class_<HeapUse>(module, "HeapUse")
      .def_ro("allocated", &HeapUse::allocated)
      .def_ro("most_allocated", &HeapUse::mostAllocated)
      .def_ro("reserved", &HeapUse::reserved)
      .def_ro("most_reserved", &HeapUse::mostReserved);
  nb::class_<DeviceCounters>(module, "Counters")
      .def_ro("bytes_uploaded", &DeviceCounters::uploadedBytes)
      .def_ro("bytes_downloaded", &DeviceCounters::downloadedBytes)
      .def_ro("dispatches", &DeviceCounters::dispatches)
      .def_ro("submissions", &DeviceCounters::submissions);
  nb::class_<Event>(module, "Event")
      .def(nb::init<const Device &>(), WithoutGil())
      .def("has_passed", &Event::hasPassed, WithoutGil())
      .def("wait", &Event::wait, WithoutGil())
      .def("milliseconds_since", &Event::millisecondsSince, WithoutGil());
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("index", &DeviceInfo::index)
      .def_ro("driver", &DeviceInfo::driver)
      .def_ro("target", &DeviceInfo::target)
      .def_ro("memory_bytes", &DeviceInfo::memoryBytes)
      .def_prop_ro("rank", [](const DeviceInfo &it) {
        return static_cast<int>(it.kind);
      });
  nb::class_<Executable>(module, "Executable")
      .def(nb::init<const Device &, const Program &>(), WithoutGil())
      .def(nb::init<const Executable &, const std::string &>(), WithoutGil())
      .def("call", &call)
      .def("reset", &Executable::reset, WithoutGil());
  module.def("trim_host_memory", [] { malloc_trim(0); }, WithoutGil());
  module.def("allow_leaks", [] { nb::set_leak_warnings(false); });
  module.def("devices", &listDevices);
  module.def("choose_device", [](const std::string &selector) {
    return chooseDevice(listDevices(), selector).index;
  });
  module.def("is_cut_off_by_fork", &isCutOffByFork);
  // numpy before 2.1 makes what it takes by DLPack read-only.
  module.def("writable_view", [](nb::handle owner) -> NumpyArray {
    auto array = nb::cast<nb::ndarray<nb::device::cpu>>(owner, false);
    std::vector<size_t> shape(array.shape_ptr(),
                              array.shape_ptr() + array.ndim());
    return {array.data(), shape.size(),       shape.data(),
            array.cast(), array.stride_ptr(), array.dtype()};
  });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_native, module) {
  bindError(module);
  bindPrograms(module);
  bindCompiler(module);
  bindDevices(module);
  bindTensors(module);
  bindLaunches(module);
  bindGuard(module);
}
