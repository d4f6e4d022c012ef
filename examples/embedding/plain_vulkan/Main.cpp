// Runs a compiled folder with Vulkan 1.3 and docs/manifest.md, and with nothing
// of Lanewise's. It trusts the folder and the arguments.
//
//   plain_vulkan FOLDER ARGUMENT... [@FUNCTION ARGUMENT...]...
//
// It calls the first function, and then each one that is named.
// An argument is a scalar's bits as an integer, or a file of raw elements and
// their shape, like a.bin:2x3. It writes resultN.bin, and argN.bin for memrefs.

#include "Gpu.h"

#include <cstring>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <utility>

static string readFile(const string &path) {
  std::ifstream file(path, std::ios::binary);
  require(file.good(), "cannot read " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

namespace {

class Runner {
public:
  explicit Runner(const string &folder);
  void call(const string &entry, const vector<string> &arguments);

private:
  void fill(Buffer &buffer, const string &bytes) const;
  int64_t value(const Json &expr) const;
  void dispatch(const Json &step);
  void run(const Json &steps);
  char *at(const Json &buffer, const Json &offset) const {
    return buffers.at(buffer)->mapped + value(offset);
  }

  Json manifest;
  Gpu gpu;
  vector<Kernel> kernels;
  string data;
  /// They last from call to call.
  vector<Buffer> globals;
  /// Those of the function that runs. Each is a global or one of `own`.
  vector<Buffer *> buffers;
  vector<Buffer> own;
  std::map<string, int64_t> variables;
};

Runner::Runner(const string &folder)
    : manifest(Json::parse(readFile(folder + "/manifest.json"))) {
  require(manifest["format"] <= 2, "the manifest's format is too new");
  require(manifest["matrices"].empty(), "compile with --schedule matrices=off");
  auto contents = [&](const Json &entry) {
    return readFile(folder + "/" + entry["file"].get<string>());
  };
  for (const Json &kernel : manifest["kernels"])
    kernels.push_back(gpu.build(kernel, contents(kernel)));
  if (manifest.contains("data"))
    data = contents(manifest["data"]);
  for (const Json &global : manifest.value("globals", Json::array())) {
    require(global["start"] != "weight", "compile with --weights");
    fill(globals.emplace_back(),
         global["start"] == "data"
             ? data.substr(global["offset"], global["bytes"])
             : string(global["bytes"].get<size_t>(), 0));
  }
}

void Runner::fill(Buffer &buffer, const string &bytes) const {
  gpu.allocate(buffer, std::ssize(bytes));
  bytes.copy(buffer.mapped, bytes.size());
}

int64_t Runner::value(const Json &expr) const {
  if (!expr.is_array())
    return expr.is_string() ? variables.at(expr) : expr.get<int64_t>();
  string op = expr[0];
  int64_t a = value(expr[1]);
  if (op == "select")
    return value(expr[a != 0 ? 2 : 3]);
  int64_t b = value(expr[2]);
  uint64_t x = a, y = b;
  std::map<string, uint64_t> values = {
      {"add", x + y},          {"sub", x - y},          {"mul", x * y},
      {"min", std::min(a, b)}, {"max", std::max(a, b)}, {"and", x & y},
      {"or", x | y},           {"xor", x ^ y},          {"shl", x << y % 64},
      {"shr", a >> y % 64},    {"shru", x >> y % 64},   {"eq", a == b},
      {"lt", a < b},           {"ltu", x < y}};
  if (!values.contains(op)) {
    require(b != 0, "division by zero");
    bool inexact = a % b != 0, negative = (a < 0) != (b < 0);
    values = {{"div", a / b},
              {"rem", a % b},
              {"divu", x / y},
              {"remu", x % y},
              {"floordiv", a / b - (inexact && negative)},
              {"ceildiv", a / b + (inexact && !negative)}};
  }
  return static_cast<int64_t>(values.at(op));
}

void Runner::dispatch(const Json &step) {
  vector<int64_t> grid;
  for (const Json &count : step["workgroups"])
    if (grid.emplace_back(value(count)) < 1)
      return;
  vector<VkBuffer> bound;
  for (const Json &buffer : step["buffers"])
    bound.push_back(buffers.at(buffer)->handle);
  const Json &kernel = manifest["kernels"][step["kernel"].get<size_t>()];
  for (size_t binding : kernel.value("by_address", Json::array())) {
    Buffer holder;
    VkDeviceAddress address = gpu.addressOf(bound[binding]);
    fill(holder, {reinterpret_cast<char *>(&address), sizeof(address)});
    bound[binding] = holder.handle;
  }
  vector<uint32_t> words;
  for (const Json &word : step["push_constants"])
    words.push_back(value(word));
  gpu.dispatch(kernels.at(step["kernel"]), bound, words, grid);
}

void Runner::run(const Json &steps) {
  for (const Json &step : steps) {
    string kind = step["step"];
    if (kind == "set") {
      variables[step["variable"]] = value(step["value"]);
    } else if (kind == "allocate") {
      gpu.allocate(*buffers.at(step["buffer"]), value(step["bytes"]));
    } else if (kind == "dispatch") {
      dispatch(step);
    } else if (kind == "copy") {
      std::memmove(at(step["to"], step["to_offset"]),
                   at(step["from"], step["from_offset"]), value(step["bytes"]));
    } else if (kind == "write") {
      uint32_t word = value(step["value"]);
      std::memcpy(at(step["buffer"], step["offset"]), &word, 4);
    } else if (kind == "read") {
      int64_t bits = 0, bytes = step["bytes"], spare = 64 - 8 * bytes;
      std::memcpy(&bits, at(step["buffer"], step["offset"]), bytes);
      variables[step["variable"]] = bits << spare >> spare;
    } else if (kind == "assert") {
      require(value(step["condition"]) != 0, step["message"]);
    } else if (kind == "if") {
      run(step[value(step["condition"]) != 0 ? "then" : "else"]);
    } else {
      for (run(step["before"]); value(step["condition"]); run(step["before"]))
        run(step["body"]);
    }
  }
}

int64_t bytesOf(const string &element) {
  int bits =
      element == "index"
          ? 64
          : std::stoi(element.substr(element.find_first_of("123456789")));
  return bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8;
}

void Runner::call(const string &entry, const vector<string> &arguments) {
  Json function = manifest;
  for (const Json &other : manifest.value("more_functions", Json::array()))
    if (other["entry"] == entry)
      function = other;
  own.assign(function["buffers"].size(), {});
  buffers.clear();
  for (const Json &buffer : function["buffers"]) {
    buffers.push_back(buffer["kind"] == "global" ? &globals.at(buffer["global"])
                                                 : &own[buffers.size()]);
    if (buffer["kind"] == "constant")
      fill(*buffers.back(), data.substr(buffer["offset"], buffer["bytes"]));
  }

  const Json &types = function["arguments"];
  require(arguments.size() == types.size(), "give one value for each argument");
  for (size_t i = 0; i < types.size(); ++i) {
    string name = "arg" + std::to_string(i), part;
    if (types[i]["kind"] == "scalar") {
      variables[name] = std::stoll(arguments[i]);
      continue;
    }
    std::istringstream text(arguments[i]);
    std::getline(text, part, ':');
    fill(*buffers.at(types[i]["buffer"]), readFile(part));
    for (int dim = 0; std::getline(text, part, 'x'); ++dim)
      variables[name + ".dim" + std::to_string(dim)] = std::stoll(part);
  }

  run(function["plan"]);

  auto save = [&](const string &name, const Json &type, int64_t bytes) {
    std::ofstream(name + ".bin").write(at(type["buffer"], 0), bytes);
  };
  for (size_t i = 0; const Json &result : function["results"]) {
    int64_t bytes = bytesOf(result["element"]);
    for (const Json &size : result["shape"])
      bytes *= value(size);
    save("result" + std::to_string(i++), result, bytes);
  }
  for (size_t i = 0; i < types.size(); ++i)
    if (types[i]["kind"] == "memref")
      save("arg" + std::to_string(i), types[i],
           buffers.at(types[i]["buffer"])->bytes);
}

} // namespace

int main(int argc, char **argv) try {
  require(argc > 1, "usage: plain_vulkan FOLDER ARGUMENT...");
  Runner runner(argv[1]);
  string entry;
  vector<string> arguments;
  for (const char *word : std::span(argv + 2, argv + argc))
    if (*word == '@')
      runner.call(std::exchange(entry, word + 1), std::exchange(arguments, {}));
    else
      arguments.emplace_back(word);
  runner.call(entry, arguments);
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
