// Reads a compiled folder, and checks all that the runtime will rely on.

#include "Program/FolderLock.h"
#include "Program/Hazards.h"
#include "Program/Manifest.h"
#include "Program/Spirv.h"
#include "Support/Files.h"
#include "Target/Profile.h"
#include "lanewise/Array.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <map>

using namespace lanewise;
namespace fs = std::filesystem;

constexpr const char *recompile = "compile the program again";
constexpr int64_t maxCount = std::numeric_limits<int32_t>::max();

std::string lanewise::readFileName(const JsonField &owner) {
  std::string name = owner["file"].string();
  auto isOdd = [](unsigned char c) { return c < ' ' || c == '/'; };
  if (name.empty() || name.size() > NAME_MAX || name.starts_with('.') ||
      std::ranges::any_of(name, isOdd))
    owner["file"].fail("must name a file in the manifest's own folder");
  return name;
}

static Expr readExpr(const JsonField &field) {
  if (field.isString())
    return {.kind = Expr::Kind::Variable, .name = field.string()};
  if (!field.isArray())
    return {.value = field.integer()};
  std::vector<JsonField> items = field.items();
  Expr expr;
  if (!items.empty())
    expr.kind = items.front().named<Expr::Kind>();
  if (expr.kind == Expr::Kind::Constant || expr.kind == Expr::Kind::Variable)
    field.fail("must start with an operator");
  items = field.items(expr.kind == Expr::Kind::Select ? 4 : 3);
  for (const JsonField &operand : std::span(items).subspan(1))
    expr.operands.push_back(readExpr(operand));
  return expr;
}

static std::string readElement(const JsonField &field) {
  if (!ElementType::parse(field.string()))
    field.fail("is not an element type");
  return field.string();
}

namespace {

class Loader {
public:
  explicit Loader(fs::path folder) : folder(std::move(folder)) {}

  Program load() &&;

private:
  fs::path pathOf(const std::string &name) const;
  SharedBytes contents(const JsonField &owner) const;
  SharedBytes readData(const JsonField &field) const;
  Global readGlobal(const JsonField &field) const;
  Buffer readBuffer(const JsonField &field);
  Function readFunction(const JsonField &field);
  Kernel readKernel(const JsonField &field) const;
  int64_t bufferIndex(const JsonField &field) const;
  int64_t bufferIndex(const JsonField &field, Buffer::Kind kind) const;
  Argument readArgument(const JsonField &field) const;
  Result readResult(const JsonField &field) const;
  DispatchStep readDispatch(const JsonField &field) const;
  Step readStep(const JsonField &field) const;

  template <typename T>
  std::vector<T> readAll(const JsonField &list,
                         T (Loader::*read)(const JsonField &) const) const {
    return list.map([&](const JsonField &item) { return (this->*read)(item); });
  }

  fs::path folder;
  Program program;
  SharedBytes data;
  /// Those that the manifest lists. Constants come after them.
  int64_t namedGlobals = 0;
  /// The global of each constant's offset and size.
  std::map<std::pair<int64_t, int64_t>, int64_t> constants;
  /// Those of the function that is being read.
  std::vector<Buffer> buffers;
};

} // namespace

/// What a killed writer had yet to move up comes first.
fs::path Loader::pathOf(const std::string &name) const {
  std::error_code error;
  fs::path drafted = folder / wholeDraft / name;
  return fs::exists(drafted, error) ? drafted : folder / name;
}

SharedBytes Loader::contents(const JsonField &owner) const {
  fs::path path = pathOf(readFileName(owner));
  // A link may lead only to where the manifest itself lies, as in a cache.
  auto home = [](const fs::path &file) {
    return fs::canonical(file).parent_path();
  };
  if (std::error_code error;
      fs::exists(path, error) &&
      (!fs::is_regular_file(path) ||
       (fs::is_symlink(path) && home(path) != home(pathOf(manifestFile)))))
    owner["file"].fail("must name a file in the manifest's own folder, but " +
                       path.string() + " is a link or is no plain file");
  SharedBytes bytes = SharedBytes::map(path);
  if (owner.has("crc32") && owner["crc32"].integer() != checksum(bytes))
    throw Error(path.string(), " is damaged: its checksum is not the one in ",
                manifestFile, "; ", recompile);
  return bytes;
}

SharedBytes Loader::readData(const JsonField &field) const {
  int64_t offset = field["offset"].integer(0, data.size());
  return data.part(offset, field["bytes"].integer(0, data.size() - offset));
}

Global Loader::readGlobal(const JsonField &field) const {
  auto start = field["start"].named<Global::Start>();
  return {
      start,
      field["bytes"].integer(0),
      start == Global::Start::Data ? readData(field) : SharedBytes(),
      field["mutable"].boolean(),
      field["name"].string(),
      field["element"].string(),
      field["shape"].map([](const JsonField &size) { return size.integer(0); }),
      field.has("weight") ? field["weight"].string() : ""};
}

Buffer Loader::readBuffer(const JsonField &field) {
  if (field["kind"].string() == constantKind) {
    SharedBytes value = readData(field);
    auto [known, isNew] = constants.try_emplace(
        {field["offset"].integer(), value.size()}, program.globals.size());
    if (isNew)
      program.globals.push_back({.bytes = value.size(), .data = value});
    return {Buffer::Kind::Global, known->second};
  }
  Buffer buffer{.kind = field["kind"].named<Buffer::Kind>()};
  if (buffer.kind == Buffer::Kind::Global)
    buffer.global = field["global"].integer(0, namedGlobals - 1);
  return buffer;
}

Kernel Loader::readKernel(const JsonField &field) const {
  Kernel kernel{.name = field["name"].string()};
  std::vector<JsonField> sizes = field["workgroup_size"].items(3);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    kernel.workgroupSize[axis] = sizes[axis].integer(1, 1 << 16);
  kernel.subgroupSize = field["subgroup_size"].integer(0, 128);
  kernel.workgroupBytes = field["workgroup_bytes"].integer(0, maxCount);
  kernel.pushConstantWords = field["push_constant_words"].integer(0, maxCount);
  kernel.writes = field["bindings"].map(
      [](const JsonField &access) { return access.oneOf(accessNames) != 0; });
  if (field.has("instructions"))
    kernel.instructions = field["instructions"].integer(0);
  if (field.has("by_address")) {
    if (!program.features.contains(Feature::BufferAddresses))
      field["by_address"].fail("needs the feature " +
                               nameOf(Feature::BufferAddresses));
    kernel.byAddress = field["by_address"].map([&](const JsonField &binding) {
      return binding.integer(0, std::ssize(kernel.writes) - 1);
    });
  }
  SharedBytes code = contents(field);
  try {
    setSpirv(kernel, asBytes(code.view()));
  } catch (const Error &error) {
    throw Error((folder / readFileName(field)).string(), " ", error.what(),
                "; ", recompile);
  }
  return kernel;
}

int64_t Loader::bufferIndex(const JsonField &field) const {
  return field.integer(0, std::ssize(buffers) - 1);
}

int64_t Loader::bufferIndex(const JsonField &field, Buffer::Kind kind) const {
  int64_t index = bufferIndex(field);
  if (buffers[index].kind != kind)
    field.fail("must be a buffer of kind \"" + nameOf(kind) + "\"");
  return index;
}

Argument Loader::readArgument(const JsonField &field) const {
  Argument argument{field["kind"].named<ValueKind>(),
                    readElement(field["element"])};
  if (argument.kind == ValueKind::Scalar)
    return argument;
  argument.shape = field["shape"].map(
      [](const JsonField &size) { return size.integer(-1, maxDimension); });
  argument.buffer = bufferIndex(field["buffer"], Buffer::Kind::Argument);
  argument.isDonated = field.has("donated") && field["donated"].boolean();
  return argument;
}

Result Loader::readResult(const JsonField &field) const {
  return {field["kind"].named<ValueKind>(), readElement(field["element"]),
          field["shape"].map(readExpr), bufferIndex(field["buffer"])};
}

DispatchStep Loader::readDispatch(const JsonField &field) const {
  DispatchStep step{
      field["kernel"].integer(0, std::ssize(program.kernels) - 1)};
  const Kernel &kernel = program.kernels[step.kernel];
  std::ranges::transform(field["workgroups"].items(3), step.workgroups.begin(),
                         readExpr);
  for (const JsonField &buffer : field["buffers"].items(kernel.writes.size()))
    step.buffers.push_back(bufferIndex(buffer));
  for (const JsonField &word :
       field["push_constants"].items(kernel.pushConstantWords))
    step.pushConstants.push_back(readExpr(word));
  if (field.has("layer"))
    step.layer = field["layer"].string();
  if (field.has("op"))
    step.op = field["op"].string();
  return step;
}

Step Loader::readStep(const JsonField &field) const {
  auto expr = [&](const char *key) { return readExpr(field[key]); };
  auto buffer = [&](const char *key) { return bufferIndex(field[key]); };
  auto steps = [&](const char *key) {
    return readAll(field[key], &Loader::readStep);
  };
  std::string_view name = stepNames[field["step"].oneOf(stepNames)];
  if (name == "set")
    return {SetStep{field["variable"].string(), expr("value")}};
  if (name == "allocate")
    return {AllocateStep{bufferIndex(field["buffer"], Buffer::Kind::Temporary),
                         expr("bytes")}};
  if (name == "dispatch")
    return {readDispatch(field)};
  if (name == "copy")
    return {CopyStep{buffer("from"), buffer("to"), expr("from_offset"),
                     expr("to_offset"), expr("bytes")}};
  if (name == "write")
    return {WriteStep{buffer("buffer"), expr("offset"), expr("value")}};
  if (name == "assert")
    return {AssertStep{expr("condition"), field["message"].string(),
                       field.has("values") ? field["values"].map(readExpr)
                                           : std::vector<Expr>()}};
  if (name == "if")
    return {IfStep{expr("condition"), steps("then"), steps("else")}};
  if (name == "loop")
    return {LoopStep{steps("before"), expr("condition"), steps("body")}};
  int64_t bytes = field["bytes"].integer(1, 8);
  if (!std::has_single_bit(static_cast<uint64_t>(bytes)))
    field["bytes"].fail("must be 1, 2, 4 or 8");
  return {ReadStep{field["variable"].string(), buffer("buffer"), expr("offset"),
                   bytes}};
}

Function Loader::readFunction(const JsonField &field) {
  std::vector<JsonField> listed = field["buffers"].items();
  buffers.clear();
  for (const JsonField &buffer : listed)
    buffers.push_back(readBuffer(buffer));
  Function function = {field["entry"].string(),
                       readAll(field["arguments"], &Loader::readArgument)};
  std::vector<int64_t> owners(buffers.size());
  for (const Argument &argument : function.arguments)
    if (argument.buffer >= 0)
      ++owners[argument.buffer];
  for (size_t i = 0; i < buffers.size(); ++i)
    if (buffers[i].kind == Buffer::Kind::Argument && owners[i] != 1)
      listed[i].fail("must belong to one argument");
  function.results = readAll(field["results"], &Loader::readResult);
  function.buffers = buffers;
  function.plan = readAll(field["plan"], &Loader::readStep);
  markBarriers(function.plan, program.kernels);
  return function;
}

Program Loader::load() && {
  if (std::error_code error; !fs::exists(pathOf(manifestFile), error))
    throw Error(folder.string(), " has no ", manifestFile,
                "; give an MLIR file, or a folder that `lanewise compile` "
                "wrote");
  JsonField manifest =
      JsonField::load(pathOf(manifestFile), manifestFormat, recompile);
  program.target = manifest["target"].string();
  program.features = readNames<Feature>(manifest["features"]);
  program.matrices = readMatrices(manifest["matrices"]);
  program.safeUnderLoopLimit = manifest["safe_under_loop_limit"].boolean();
  if (manifest.has("data"))
    data = contents(manifest["data"]);
  program.kernels = readAll(manifest["kernels"], &Loader::readKernel);
  bool isFormat2 = manifest["format"].integer() >= 2;
  if (isFormat2)
    program.globals = readAll(manifest["globals"], &Loader::readGlobal);
  namedGlobals = std::ssize(program.globals);
  static_cast<Function &>(program) = readFunction(manifest);
  if (isFormat2)
    for (const JsonField &function : manifest["more_functions"].items())
      program.moreFunctions.push_back(readFunction(function));
  return std::move(program);
}

Program lanewise::loadProgram(const fs::path &folder) {
  FolderLock lock(folder, LOCK_SH);
  return Loader(folder).load();
}
