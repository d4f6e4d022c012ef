#include "Program/Manifest.h"

#include "Support/Files.h"
#include "Target/Profile.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

using namespace lanewise;

constexpr int64_t dataAlignment = 16;

static uint32_t extendChecksum(uint32_t crc, std::string_view more) {
  return more.empty()
             ? crc
             : crc32_z(crc, reinterpret_cast<const Bytef *>(more.data()),
                       more.size());
}

uint32_t lanewise::checksum(std::string_view contents) {
  return extendChecksum(0, contents);
}

uint32_t lanewise::checksum(const SharedBytes &contents) {
  uint32_t crc = checksum(asBytes(contents.view()));
  contents.evict();
  return crc;
}

/// Where each global's data lies in the data file, which has the `pieces`.
static std::vector<int64_t> layOutData(const Program &program,
                                       std::vector<std::string_view> &pieces) {
  static constexpr std::array<char, dataAlignment> padding{};
  std::vector<int64_t> offsets;
  int64_t end = 0;
  for (const Global &global : program.globals) {
    if (global.data.size() > 0) {
      int64_t gap = -end & (dataAlignment - 1);
      pieces.emplace_back(padding.data(), gap);
      pieces.push_back(asBytes(global.data.view()));
      end += gap;
    }
    offsets.push_back(end);
    end += global.data.size();
  }
  return offsets;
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
    files.push_back({stem + ".spv", {asBytes(kernel.spirv)}});
  }
  ProgramFile data = {"data.bin"};
  layOutData(program, data.pieces);
  if (!data.pieces.empty())
    files.push_back(std::move(data));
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
    Json fields = {{"kernel", step.kernel},
                   {"workgroups", list(step.workgroups)},
                   {"buffers", step.buffers},
                   {"push_constants", list(step.pushConstants)}};
    if (!step.layer.empty())
      fields["layer"] = step.layer;
    if (!step.op.empty())
      fields["op"] = step.op;
    return fields;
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
    if (argument.isDonated)
      object["donated"] = true;
    return object;
  }

  static Json json(const Result &result) {
    return {{"kind", nameOf(result.kind)},
            {"element", result.element},
            {"shape", list(result.shape)},
            {"buffer", result.buffer}};
  }

  static Json json(const Kernel &kernel) {
    Json bindings = Json::array();
    for (bool writes : kernel.writes)
      bindings.push_back(accessNames[writes]);
    Json object = {{"name", kernel.name},
                   {"workgroup_size", kernel.workgroupSize},
                   {"subgroup_size", kernel.subgroupSize},
                   {"workgroup_bytes", kernel.workgroupBytes},
                   {"push_constant_words", kernel.pushConstantWords},
                   {"bindings", bindings},
                   {"instructions", kernel.instructions}};
    if (!kernel.byAddress.empty())
      object["by_address"] = kernel.byAddress;
    return object;
  }

  static Json json(const ProgramFile &file) {
    uint32_t crc = 0;
    for (std::string_view piece : file.pieces)
      crc = extendChecksum(crc, piece);
    return {{"file", file.name}, {"crc32", crc}};
  }
};

} // namespace

/// Lists in `named` the globals that are no plain constants, and gives the
/// buffer that stands for each global.
static std::vector<Json> describeGlobals(const Program &program, Json &named) {
  std::vector<std::string_view> pieces;
  std::vector<int64_t> offsets = layOutData(program, pieces);
  std::vector<Json> buffers;
  for (const Global &global : program.globals) {
    int64_t offset = offsets[buffers.size()];
    bool hasData = global.start == Global::Start::Data;
    if (hasData && !global.isMutable) {
      buffers.push_back({{"kind", constantKind},
                         {"offset", offset},
                         {"bytes", global.bytes}});
      continue;
    }
    buffers.push_back(
        {{"kind", nameOf(Buffer::Kind::Global)}, {"global", named.size()}});
    named.push_back({{"name", global.name},
                     {"element", global.element},
                     {"shape", global.shape},
                     {"bytes", global.bytes},
                     {"mutable", global.isMutable},
                     {"start", nameOf(global.start)}});
    if (hasData)
      named.back()["offset"] = offset;
    else if (global.start != Global::Start::Zeros)
      named.back()["weight"] = global.weight;
  }
  return buffers;
}

static Json describeFunction(const Function &function,
                             std::span<const Json> globalBuffers) {
  Json buffers = Json::array();
  for (const Buffer &buffer : function.buffers)
    buffers.push_back(buffer.kind == Buffer::Kind::Global
                          ? globalBuffers[buffer.global]
                          : Json{{"kind", nameOf(buffer.kind)}});
  return {{"entry", function.entry},
          {"arguments", Writer::list(function.arguments)},
          {"results", Writer::list(function.results)},
          {"buffers", std::move(buffers)},
          {"plan", Writer::list(function.plan)}};
}

std::string lanewise::printManifest(const Program &program) {
  Json globals = Json::array();
  std::vector<Json> globalBuffers = describeGlobals(program, globals);
  // So that runners which know only format 1 go on running what they could.
  bool needsFormat2 =
      !globals.empty() || program.features.contains(Feature::BufferAddresses) ||
      !program.moreFunctions.empty() ||
      std::ranges::any_of(program.arguments, &Argument::isDonated);
  Json manifest = {{"format", needsFormat2 ? 2 : 1},
                   {"target", program.target},
                   {"features", toNames(program.features)},
                   {"matrices", toJson(program.matrices)},
                   {"safe_under_loop_limit", program.safeUnderLoopLimit},
                   {"kernels", Writer::list(program.kernels)}};
  std::vector<ProgramFile> files = filesOf(program);
  for (size_t i = 0; i < program.kernels.size(); ++i)
    manifest["kernels"][i].update(Writer::json(files[i]));
  if (files.size() > program.kernels.size())
    manifest["data"] = Writer::json(files.back());
  // An object that grows copies its members, and a plan can be long.
  Json first = describeFunction(program, globalBuffers);
  for (const auto &member : first.items())
    manifest[member.key()] = nullptr;
  if (needsFormat2) {
    manifest["globals"] = globals;
    Json &more = manifest["more_functions"] = Json::array();
    for (const Function &function : program.moreFunctions)
      more.push_back(describeFunction(function, globalBuffers));
  }
  for (const auto &member : first.items())
    manifest[member.key()] = std::move(member.value());
  return printJson(manifest);
}
