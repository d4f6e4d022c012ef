#include "lanewise/Weights.h"

#include "Support/Files.h"
#include "Support/Json.h"
#include "lanewise/Array.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;
namespace fs = std::filesystem;

constexpr const char *remedy = "give a whole safetensors file";

namespace {

struct StoredType {
  std::string_view dtype, element;
  int64_t bytes;
};

} // namespace

constexpr std::array<StoredType, 16> storedTypes = {
    {{"BOOL", "i1", 1},
     {"I8", "i8", 1},
     {"U8", "ui8", 1},
     {"I16", "i16", 2},
     {"U16", "ui16", 2},
     {"I32", "i32", 4},
     {"U32", "ui32", 4},
     {"I64", "i64", 8},
     {"U64", "ui64", 8},
     {"F8_E4M3", "f8E4M3FN", 1},
     {"F8_E5M2", "f8E5M2", 1},
     {"F16", "f16", 2},
     {"BF16", "bf16", 2},
     {"F32", "f32", 4},
     {"F64", "f64", 8},
     {"C64", "complex<f32>", 8}}};

static Weight readWeight(const JsonField &field, const SharedBytes &data) {
  std::vector<JsonField> ends = field["data_offsets"].items(2);
  int64_t start = ends[0].integer(0, data.size());
  int64_t end = ends[1].integer(start, data.size());
  Weight weight = {field["dtype"].string(),
                   field["shape"].map([](const JsonField &size) {
                     return size.integer(0, maxDimension);
                   }),
                   data.part(start, end - start)};
  const auto *type =
      std::ranges::find(storedTypes, weight.element, &StoredType::dtype);
  // An unknown type matters only if the program wants this weight.
  if (type == storedTypes.end())
    return weight;
  weight.element = type->element;
  auto bytes = static_cast<double>(type->bytes);
  for (int64_t size : weight.shape)
    bytes *= static_cast<double>(size);
  if (bytes != static_cast<double>(end - start))
    field.fail("has offsets that do not fit its shape");
  return weight;
}

/// A file is the length of its JSON header, the header, and the elements.
static Weights readSafetensors(const fs::path &path) {
  SharedBytes file = SharedBytes::map(path);
  std::string_view contents = asBytes(file.view());
  if (contents.starts_with("PK\3\4"))
    throw Error(path.string(), " is a zip file, as torch.save writes; save "
                               "the weights with safetensors");
  uint64_t length = 0;
  contents.copy(reinterpret_cast<char *>(&length), sizeof(length));
  if (contents.size() < sizeof(length) ||
      length > contents.size() - sizeof(length))
    throw Error(path.string(), " has no safetensors header; ", remedy);
  auto start = static_cast<int64_t>(sizeof(length) + length);
  SharedBytes data = file.part(start, file.size() - start);
  JsonField header = JsonField::parse(
      path.string(), contents.substr(sizeof(length), length), remedy);
  Weights weights;
  for (const auto &[name, field] : header.members())
    if (name != "__metadata__")
      weights[name] = readWeight(field, data);
  return weights;
}

static Weights readShards(const fs::path &index) {
  JsonField top = JsonField::parse(index.string(), readFile(index),
                                   "give the index of a sharded checkpoint");
  std::map<std::string, Weights> shards;
  Weights weights;
  for (const auto &[name, field] : top["weight_map"].members()) {
    std::string file = field.string();
    if (fs::path(file).has_parent_path())
      field.fail("must name a file beside the index");
    if (!shards.contains(file))
      shards[file] = readSafetensors(index.parent_path() / file);
    if (!shards[file].contains(name))
      field.fail("names a file that lacks this weight");
    weights[name] = shards[file][name];
  }
  return weights;
}

Weights lanewise::loadWeights(const fs::path &path) {
  std::error_code error;
  if (!fs::is_directory(path, error))
    return path.extension() == ".json" ? readShards(path)
                                       : readSafetensors(path);
  // Saving a whole checkpoint over a sharded one leaves the index behind.
  fs::path whole = path / "model.safetensors",
           index = path / "model.safetensors.index.json";
  return loadWeights(
      !fs::exists(whole, error) && fs::exists(index, error) ? index : whole);
}

/// Integers of one size stand for each other, since `index` and signless types
/// have no counterpart in a file.
static bool canStandFor(const std::string &given, const std::string &wanted) {
  std::optional<ElementType> a = ElementType::parse(given),
                             b = ElementType::parse(wanted);
  return given == wanted ||
         (a && b && !a->isFloat() && !b->isFloat() &&
          a->isBool() == b->isBool() && a->bytes() == b->bytes());
}

static std::string typeName(const std::vector<int64_t> &shape,
                            const std::string &element) {
  std::string name;
  for (int64_t size : shape)
    name += std::to_string(size) + "x";
  return excerpt(name + element);
}

std::string lanewise::tryFillWeight(Global &global, const Weights &weights) {
  using enum Global::Start;
  auto found = weights.find(global.weight);
  if (global.start != Weight &&
      (global.start != WeightOrZeros || found == weights.end()))
    return "";
  std::string subject = "'" + excerpt(global.weight, 200) + "'";
  if (weights.empty())
    return subject +
           " has no value; give it one, or a safetensors file with "
           "--weights, or print the program without eliding its resources";
  if (found == weights.end()) {
    auto near = weights.lower_bound(global.weight);
    return subject +
           " has no value, and is none of the weights, whose names are like '" +
           excerpt((near == weights.end() ? weights.begin() : near)->first,
                   200) +
           "'";
  }
  const auto &[element, shape, data] = found->second;
  if (shape != global.shape || !canStandFor(element, global.element) ||
      data.size() != global.bytes)
    return subject + " is " + typeName(global.shape, global.element) +
           " in the program, but " + typeName(shape, element) +
           " in the weights; declare it as that, and convert it in the program";
  global.start = Data;
  global.data = data;
  return "";
}

void lanewise::fillWeights(Program &program, const Weights &weights) {
  for (Global &global : program.globals)
    if (std::string problem = tryFillWeight(global, weights); !problem.empty())
      throw Error(problem);
}

void lanewise::fillExternalWeights(Program &program, const Weights &weights) {
  auto waits = [](const Global &global) {
    return global.start == Global::Start::Weight;
  };
  // A program that was compiled with its weights has them as constants.
  if (std::ranges::none_of(program.globals, waits))
    for (const auto &[name, weight] : weights)
      if (std::ranges::none_of(program.globals, [&](const Global &global) {
            return global.start == Global::Start::WeightOrZeros &&
                   global.weight == name;
          }))
        throw Error("the program holds all its weights, and would ignore '",
                    excerpt(name, 200),
                    "'; give none, or compile it with --external-weights");
  fillWeights(program, weights);
}
