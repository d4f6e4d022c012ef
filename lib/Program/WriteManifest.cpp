#include "Program/Manifest.h"

#include "Support/Files.h"
#include "Target/Profile.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

using namespace lanewise;

uint32_t lanewise::checksum(std::string_view contents) {
  return crc32_z(0, reinterpret_cast<const Bytef *>(contents.data()),
                 contents.size());
}

std::vector<ProgramFile> lanewise::filesOf(const Program &program) {
  std::vector<ProgramFile> files;
  std::set<std::string> taken;
  for (const Kernel &kernel : program.kernels) {
    // A symbol may hold any character, and be of any length.
    std::string stem = kernel.name.substr(0, 100);
    std::ranges::replace_if(
        stem, [](unsigned char c) { return !std::isalnum(c); }, '_');
    if (stem.empty() || !taken.insert(stem).second)
      stem += "_." + std::to_string(files.size());
    files.push_back({stem + ".spv", asBytes(kernel.spirv)});
  }
  if (!program.data.empty())
    files.push_back({"data.bin", asBytes(program.data)});
  return files;
}

namespace {

/// `json` of each part of a program. One class, so that the overloads see each
/// other.
struct Writer {
  template <typename Range>
  static Json list(const Range &items) {
    Json array = Json::array();
    for (const auto &item : items)
      array.push_back(json(item));
    return array;
  }

  static Json json(const Expr &expr) {
    if (expr.kind == Expr::Kind::Constant)
      return expr.value;
    if (expr.kind == Expr::Kind::Variable)
      return expr.name;
    Json array = list(expr.operands);
    array.insert(array.begin(), nameOf(expr.kind));
    return array;
  }

  static Json json(const SetStep &step) {
    return {{"variable", step.variable}, {"value", json(step.value)}};
  }

  static Json json(const AllocateStep &step) {
    return {{"buffer", step.buffer}, {"bytes", json(step.bytes)}};
  }

  static Json json(const DispatchStep &step) {
    return {{"kernel", step.kernel},
            {"workgroups", list(step.workgroups)},
            {"buffers", step.buffers},
            {"push_constants", list(step.pushConstants)}};
  }

  static Json json(const CopyStep &step) {
    return {{"from", step.from},
            {"from_offset", json(step.fromOffset)},
            {"to", step.to},
            {"to_offset", json(step.toOffset)},
            {"bytes", json(step.bytes)}};
  }

  static Json json(const WriteStep &step) {
    return {{"buffer", step.buffer},
            {"offset", json(step.offset)},
            {"value", json(step.value)}};
  }

  static Json json(const ReadStep &step) {
    return {{"variable", step.variable},
            {"buffer", step.buffer},
            {"offset", json(step.offset)},
            {"bytes", step.bytes}};
  }

  static Json json(const AssertStep &step) {
    return {{"condition", json(step.condition)},
            {"message", step.message},
            {"values", list(step.values)}};
  }

  static Json json(const IfStep &step) {
    return {{"condition", json(step.condition)},
            {"then", list(step.then)},
            {"else", list(step.otherwise)}};
  }

  static Json json(const LoopStep &step) {
    return {{"before", list(step.before)},
            {"condition", json(step.condition)},
            {"body", list(step.body)}};
  }

  static Json json(const Step &step) {
    Json object = {{"step", stepNames[step.action.index()]}};
    object.update(std::visit([](const auto &action) { return json(action); },
                             step.action));
    return object;
  }

  static Json json(const Argument &argument) {
    Json object = {{"kind", nameOf(argument.kind)},
                   {"element", argument.element},
                   {"shape", argument.shape}};
    if (argument.kind != ValueKind::Scalar)
      object["buffer"] = argument.buffer;
    return object;
  }

  static Json json(const Result &result) {
    return {{"kind", nameOf(result.kind)},
            {"element", result.element},
            {"shape", list(result.shape)},
            {"buffer", result.buffer}};
  }

  static Json json(const Buffer &buffer) {
    Json object = {{"kind", nameOf(buffer.kind)}};
    if (buffer.kind == Buffer::Kind::Constant)
      object.update(
          {{"offset", buffer.dataOffset}, {"bytes", buffer.dataBytes}});
    return object;
  }

  static Json json(const Kernel &kernel) {
    Json bindings = Json::array();
    for (bool writes : kernel.writes)
      bindings.push_back(accessNames[writes]);
    return {{"name", kernel.name},
            {"workgroup_size", kernel.workgroupSize},
            {"subgroup_size", kernel.subgroupSize},
            {"workgroup_bytes", kernel.workgroupBytes},
            {"push_constant_words", kernel.pushConstantWords},
            {"bindings", bindings}};
  }

  static Json json(const ProgramFile &file) {
    return {{"file", file.name}, {"crc32", checksum(file.contents)}};
  }
};

} // namespace

std::string lanewise::printManifest(const Program &program) {
  Json manifest = {{"format", manifestFormat},
                   {"entry", program.entry},
                   {"target", program.target},
                   {"features", toNames(program.features)},
                   {"matrices", toJson(program.matrices)},
                   {"safe_under_loop_limit", program.safeUnderLoopLimit},
                   {"arguments", Writer::list(program.arguments)},
                   {"results", Writer::list(program.results)},
                   {"buffers", Writer::list(program.buffers)},
                   {"kernels", Writer::list(program.kernels)},
                   {"plan", Writer::list(program.plan)}};
  std::vector<ProgramFile> files = filesOf(program);
  for (size_t i = 0; i < program.kernels.size(); ++i)
    manifest["kernels"][i].update(Writer::json(files[i]));
  if (!program.data.empty())
    manifest["data"] = Writer::json(files.back());
  return printJson(manifest);
}
