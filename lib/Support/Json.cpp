#include "Support/Json.h"

#include "Support/Files.h"
#include "lanewise/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>

using namespace lanewise;

/// Keeps the readers, which recurse, within the stack.
constexpr int maxDepth = 1000;
constexpr size_t lineWidth = 100;

static std::string printCompact(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static void printIndented(const Json &json, size_t indent, std::string &out) {
  std::string compact = printCompact(json);
  if (!json.is_structured() || indent + compact.size() <= lineWidth) {
    out += compact;
    return;
  }
  out += compact.front();
  const char *separator = "\n";
  for (const auto &item : json.items()) {
    out.append(std::exchange(separator, ",\n")).append(indent + 2, ' ');
    if (json.is_object())
      out.append(printCompact(item.key())).append(": ");
    printIndented(item.value(), indent + 2, out);
  }
  out.append("\n").append(indent, ' ') += compact.back();
}

std::string lanewise::printJson(const Json &json) {
  std::string text;
  printIndented(json, 0, text);
  return text + "\n";
}

struct JsonField::Document {
  std::string name, remedy;
  Json json;
};

static bool isDeeperThan(const Json &json, int depth) {
  return depth < 0 ||
         (json.is_structured() &&
          std::ranges::any_of(
              json,
              [&](const Json &item) { return isDeeperThan(item, depth - 1); }));
}

static Json parseText(const std::string &name, std::string_view text,
                      const std::string &remedy) {
  if (text.starts_with("\xFF\xFE"))
    throw Error(name, " is UTF-16; save it as UTF-8");
  try {
    // The parser's own callback would make long lists take quadratic time.
    Json json = Json::parse(text);
    if (isDeeperThan(json, maxDepth))
      throw Error(name, ": nested deeper than ", maxDepth, " levels; ", remedy);
    return json;
  } catch (const Json::exception &error) {
    std::string_view cause = error.what();
    throw Error(name, ": not valid JSON:",
                excerpt(cause.substr(cause.find(']') + 1), 200), "; ", remedy);
  }
}

JsonField JsonField::parse(const std::string &name, std::string_view text,
                           const std::string &remedy) {
  JsonField top;
  top.document = std::make_shared<Document>(
      Document{name, remedy, parseText(name, text, remedy)});
  top.value = &top.document->json;
  return top;
}

JsonField JsonField::load(const std::filesystem::path &file, int64_t format,
                          const std::string &remedy) {
  JsonField top = parse(file.string(), readFile(file), remedy);
  if (int64_t found = top["format"].integer(1); found > format)
    throw Error(file.string(), " has format ", found,
                ", and this Lanewise reads none after ", format,
                "; use a newer Lanewise, or ", remedy);
  return top;
}

JsonField JsonField::child(const Json &json, const std::string &step) const {
  JsonField field = *this;
  field.value = &json;
  field.place += step;
  return field;
}

void JsonField::fail(const std::string &problem) const {
  throw Error(document->name, ": ",
              place.empty() ? "the top level" : excerpt(place, 200), " ",
              problem, "; ", document->remedy);
}

bool JsonField::isString() const { return value->is_string(); }
bool JsonField::isArray() const { return value->is_array(); }
bool JsonField::has(const std::string &key) const {
  return value->contains(key);
}

JsonField JsonField::operator[](const std::string &key) const {
  if (!has(key))
    fail("must be an object with \"" + key + "\"");
  return child(value->at(key), place.empty() ? key : "." + key);
}

std::vector<JsonField> JsonField::items() const {
  if (!isArray())
    fail("must be a list");
  std::vector<JsonField> fields;
  for (const Json &item : *value)
    fields.push_back(child(item, "[" + std::to_string(fields.size()) + "]"));
  return fields;
}

std::vector<JsonField> JsonField::items(size_t count) const {
  std::vector<JsonField> fields = items();
  if (fields.size() != count)
    fail("must have " + std::to_string(count) + " items");
  return fields;
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  if (!value->is_object())
    fail("must be an object");
  std::vector<std::pair<std::string, JsonField>> fields;
  for (const auto &[key, item] : value->items())
    fields.emplace_back(key, child(item, place.empty() ? key : "." + key));
  return fields;
}

bool JsonField::boolean() const {
  if (!value->is_boolean())
    fail("must be true or false");
  return value->get<bool>();
}

std::string JsonField::string() const {
  if (!isString())
    fail("must be a string");
  return value->get<std::string>();
}

int64_t JsonField::integer(int64_t min, int64_t max) const {
  if (!value->is_number_integer())
    fail("must be an integer");
  auto number = value->get<int64_t>();
  bool wrapped = value->is_number_unsigned() && number < 0;
  if (wrapped || number > max)
    fail("must be at most " + std::to_string(max));
  if (number < min)
    fail("must be at least " + std::to_string(min));
  return number;
}

size_t JsonField::oneOf(std::span<const char *const> names) const {
  std::string name = string();
  for (size_t i = 0; i < names.size(); ++i)
    if (name == names[i])
      return i;
  fail("is \"" + excerpt(name) + "\", which is none of " + listOf(names));
}
