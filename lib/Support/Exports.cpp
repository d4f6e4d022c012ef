#include "Support/Exports.h"

#include <array>

using namespace std::literals;

constexpr auto fromTorch =
    "lower it with `torch-mlir-opt "
    "--torch-backend-to-linalg-on-tensors-backend-pipeline` (after "
    "--torch-onnx-to-torch-backend-pipeline if it came from ONNX), or export "
    "it with output_type=\"linalg-on-tensors\"";
constexpr auto fromPyTorch =
    "load the model in PyTorch, and export it with torch-mlir's "
    "`fx.export_and_import(model, *inputs, output_type=\"linalg-on-tensors\")`";
constexpr auto fromOnnx =
    "convert the .onnx file with `torch-mlir-import-onnx`, and then "
    "`torch-mlir-opt --torch-onnx-to-torch-backend-pipeline "
    "--torch-backend-to-linalg-on-tensors-backend-pipeline`";
constexpr auto fromStableHlo =
    "lower StableHLO with `stablehlo-opt --stablehlo-legalize-to-linalg` or "
    "`iree-opt --iree-stablehlo-input-transformation-pipeline`";
constexpr auto fromTosa =
    "lower TOSA with `mlir-opt --tosa-to-linalg-pipeline --tosa-to-arith "
    "--tosa-to-tensor --tosa-to-scf`";
constexpr auto fromTfLite =
    "convert the .tflite file with `tosa-converter-for-tflite`, and lower that "
    "with `mlir-opt --tosa-to-linalg-pipeline --tosa-to-arith "
    "--tosa-to-tensor --tosa-to-scf`";
constexpr auto fromTensorFlow =
    "convert its SavedModel with `iree-import-tf`, and lower that with "
    "`iree-opt --iree-stablehlo-input-transformation-pipeline`";
constexpr auto fromBelow =
    "it is already lowered too far; give the program from before that step";

namespace {

struct Format {
  size_t offset;
  std::string_view magic;
  const char *name;
  const char *remedy;
};

struct Dialect {
  std::string_view name;
  const char *remedy;
};

} // namespace

constexpr std::array formats = {
    Format{2, "\0\0TFL3"sv, "a TensorFlow Lite model", fromTfLite},
    Format{0, "PK\3\4", "a zip archive, such as torch.save writes",
           fromPyTorch},
    Format{0, "\x80", "a Python pickle, such as torch.save wrote", fromPyTorch},
    Format{6, "\0\0{"sv, "safetensors, which holds only weights", fromPyTorch},
    Format{0, "GGUF", "GGUF, which holds only weights", fromPyTorch},
    Format{0, "\x89HDF", "HDF5, such as Keras writes", fromTensorFlow},
    // Both are protocol buffers that start with a version: TensorFlow's is 1.
    Format{0, "\x08\x01", "a TensorFlow SavedModel", fromTensorFlow},
    Format{0, "\x08", "an ONNX model", fromOnnx},
    Format{0, "HloModule", "XLA's HLO",
           "export StableHLO instead, and lower it with `stablehlo-opt "
           "--stablehlo-legalize-to-linalg`"},
    Format{0, "\3\2\x23\7", "a SPIR-V kernel", "give the folder that holds it"},
    Format{0, "{\n", "JSON",
           "if it is a manifest, give the folder that holds it"},
    Format{0, "\x93NUMPY", "a numpy array", "give it with --input"},
    Format{0, "\x1f\x8b", "compressed", "unpack it with gunzip"},
    Format{0, "\xFF\xFE", "UTF-16", "save it as UTF-8"},
    Format{0, "\xFE\xFF", "UTF-16", "save it as UTF-8"}};

constexpr std::array dialects = {
    Dialect{"torch", fromTorch},         Dialect{"onnx", fromOnnx},
    Dialect{"stablehlo", fromStableHlo}, Dialect{"vhlo", fromStableHlo},
    Dialect{"chlo", fromStableHlo},      Dialect{"mhlo", fromStableHlo},
    Dialect{"sdy", fromStableHlo},       Dialect{"tosa", fromTosa},
    Dialect{"tfl", fromTfLite},          Dialect{"tf", fromTensorFlow},
    Dialect{"tf_type", fromTensorFlow},  Dialect{"llvm", fromBelow},
    Dialect{"nvvm", fromBelow},          Dialect{"rocdl", fromBelow}};

std::string lanewise::describeIfNotMlir(std::string_view contents) {
  for (const Format &format : formats)
    if (contents.size() > format.offset &&
        contents.substr(format.offset).starts_with(format.magic))
      return "the file is "s + format.name + "; " + format.remedy;
  return "";
}

std::string lanewise::remedyForDialect(std::string_view text) {
  std::string accepted =
      "Lanewise takes MLIR 22's func, arith, math, index, ub, vector, memref, "
      "tensor, linalg, affine, scf, bufferization, gpu, cf, complex and "
      "ml_program dialects, and torch-mlir's tm_tensor";
  for (const Dialect &dialect : dialects)
    for (char before : "`'\""sv)
      for (char after : ".'\""sv)
        if (text.find(before + std::string(dialect.name) + after) < text.size())
          return accepted + ": " + dialect.remedy;
  return accepted + ", so lower or upgrade the program to those";
}
