// Reads a compiled folder, and checks all that the runtime will rely on.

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
  std::string contents(const JsonField &owner) const;
  Buffer readBuffer(const JsonField &field) const;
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
};

} // namespace

std::string Loader::contents(const JsonField &owner) const {
  fs::path path = folder / readFileName(owner);
  // A link may lead only to where the manifest itself lies, as in a cache.
  auto home = [](const fs::path &file) {
    return fs::canonical(file).parent_path();
  };
  if (std::error_code error;
      fs::exists(path, error) &&
      (!fs::is_regular_file(path) ||
       (fs::is_symlink(path) && home(path) != home(folder / manifestFile))))
    owner["file"].fail("must name a file in the manifest's own folder, but " +
                       path.string() + " is a link or is no plain file");
  std::string bytes = readFile(path);
  if (owner.has("crc32") && owner["crc32"].integer() != checksum(bytes))
    throw Error(path.string(), " is damaged: its checksum is not the one in ",
                manifestFile, "; ", recompile);
  return bytes;
}

Buffer Loader::readBuffer(const JsonField &field) const {
  Buffer buffer{.kind = field["kind"].named<Buffer::Kind>()};
  if (buffer.kind == Buffer::Kind::Constant) {
    int64_t size = std::ssize(program.data);
    buffer.dataOffset = field["offset"].integer(0, size);
    buffer.dataBytes = field["bytes"].integer(0, size - buffer.dataOffset);
  }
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
  std::string code = contents(field);
  try {
    setSpirv(kernel, code);
  } catch (const Error &error) {
    throw Error((folder / readFileName(field)).string(), " ", error.what(),
                "; ", recompile);
  }
  return kernel;
}

int64_t Loader::bufferIndex(const JsonField &field) const {
  return field.integer(0, std::ssize(program.buffers) - 1);
}

int64_t Loader::bufferIndex(const JsonField &field, Buffer::Kind kind) const {
  int64_t index = bufferIndex(field);
  if (program.buffers[index].kind != kind)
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

Program Loader::load() && {
  JsonField manifest =
      JsonField::load(folder / manifestFile, manifestFormat, recompile);
  program.entry = manifest["entry"].string();
  program.target = manifest["target"].string();
  program.features = readNames<Feature>(manifest["features"]);
  program.matrices = readMatrices(manifest["matrices"]);
  program.safeUnderLoopLimit = manifest["safe_under_loop_limit"].boolean();
  if (manifest.has("data")) {
    std::string bytes = contents(manifest["data"]);
    program.data.assign(bytes.begin(), bytes.end());
  }
  program.buffers = readAll(manifest["buffers"], &Loader::readBuffer);
  program.kernels = readAll(manifest["kernels"], &Loader::readKernel);
  program.arguments = readAll(manifest["arguments"], &Loader::readArgument);
  for (int64_t i = 0; i < std::ssize(program.buffers); ++i)
    if (program.buffers[i].kind == Buffer::Kind::Argument &&
        std::ranges::count(program.arguments, i, &Argument::buffer) != 1)
      manifest["buffers"].items()[i].fail("must belong to one argument");
  program.results = readAll(manifest["results"], &Loader::readResult);
  program.plan = readAll(manifest["plan"], &Loader::readStep);
  return std::move(program);
}

Program lanewise::loadProgram(const fs::path &folder) {
  if (std::error_code error; !fs::exists(folder / manifestFile, error))
    throw Error(folder.string(), " has no ", manifestFile,
                "; give an MLIR file, or a folder that `lanewise compile` "
                "wrote");
  return Loader(folder).load();
}
