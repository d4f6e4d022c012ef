// `explain`: the compiler's decisions as text, as JSON, or as a page.

#include "lanewise/Explain.h"
#include "Page.h"
#include "Simulator/Meter.h"
#include "Source.h"
#include "Support/Files.h"
#include "Support/Json.h"
#include "lanewise/Error.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <iomanip>
#include <iostream>

using namespace lanewise;

/// As in `8 x 4`, without the axes of 1 at the end.
static std::string extent(std::span<const int64_t> sizes) {
  while (sizes.size() > 1 && sizes.back() == 1)
    sizes = sizes.first(sizes.size() - 1);
  std::string text;
  for (int64_t size : sizes)
    text +=
        (text.empty() ? "" : " x ") + (size < 0 ? "?" : std::to_string(size));
  return text;
}

static std::string counted(int64_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// One line for each memory.
static std::vector<std::string> describe(const std::vector<MemoryUse> &uses) {
  std::map<std::string, std::vector<std::string>> counts;
  for (const MemoryUse &use : uses)
    for (auto [bits, count] : use.widths)
      counts[use.memory].push_back(
          counted(count, use.kind) +
          (use.kind.starts_with("matrix")
               ? ""
               : " of " + std::to_string(bits) + " bits"));
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto &[memory, each] : counts)
    lines.push_back(memory + ": " + listOf(each));
  return lines;
}

using Readings = std::vector<std::optional<cpu::Reading>>;

static std::string describe(const cpu::Counts &counts) {
  auto whole = [](double count, const std::string &noun) {
    return counted(std::llround(count), noun);
  };
  std::vector<std::string> parts = {whole(counts.instructions, "instruction")};
  if (counts.barriers > 0)
    parts.push_back(whole(counts.barriers, "barrier"));
  if (counts.sectorsFetched > 0)
    parts.push_back(whole(counts.sectorsFetched, "sector") + " (" +
                    std::to_string(std::llround(100 * counts.sectorsUsed /
                                                counts.sectorsFetched)) +
                    "% used)");
  if (counts.bankPasses > 0)
    parts.push_back(whole(counts.bankConflicts, "bank conflict"));
  return listOf(parts);
}

static std::vector<std::string>
describe(const std::optional<cpu::Reading> &reading) {
  if (!reading)
    return {};
  if (reading->steps == 0)
    return {describe(reading->rest)};
  return {"in each of " + counted(reading->steps, "step") + ": " +
              describe(reading->step),
          "outside them: " + describe(reading->rest)};
}

static Json toJson(const cpu::Counts &counts) {
  return {{"instructions", counts.instructions},
          {"matrix_multiply_adds", counts.matrixMultiplyAdds},
          {"barriers", counts.barriers},
          {"sectors_fetched", counts.sectorsFetched},
          {"sectors_used", counts.sectorsUsed},
          {"bank_passes", counts.bankPasses},
          {"bank_conflicts", counts.bankConflicts}};
}

static Json toJson(const std::optional<cpu::Reading> &reading) {
  if (!reading)
    return nullptr;
  return {{"dispatches", reading->dispatches},
          {"workgroups", reading->workgroups},
          {"steps", reading->steps},
          {"step", reading->steps ? toJson(reading->step) : Json()},
          {"rest", toJson(reading->rest)}};
}

/// What both the text and the page say about a kernel, under headings.
using Summary = std::vector<std::pair<std::string, std::vector<std::string>>>;

static Summary summarize(const Kernel &kernel, const KernelReport &report,
                         const std::optional<cpu::Reading> &reading,
                         const Target &target) {
  std::string grid = extent(report.grid);
  grid += grid == "1" ? " workgroup of " : " workgroups of ";
  grid += extent(kernel.workgroupSize);
  grid += grid.ends_with("of 1") ? " thread" : " threads";
  if (kernel.subgroupSize != 0)
    grid += ", in subgroups of " + std::to_string(kernel.subgroupSize);
  if (report.launches > 1)
    grid += "; launched in " + counted(report.launches, "place");
  Summary summary = {
      {"layer", {report.place.layer}},
      {"source ops", {listOf(report.ops)}},
      {"problem", {report.problem}},
      {"grid", {grid}},
      {"schedule",
       {report.schedule.empty() ? "none: a thread program places its own work"
                                : report.schedule}},
      {"workgroup memory",
       {std::to_string(kernel.workgroupBytes) + " of " +
        std::to_string(target.workgroupBytes) + " bytes"}},
      {"access widths", describe(report.accesses)},
      {"one workgroup", describe(reading)},
      {"notes", report.notes}};
  std::erase_if(summary, [](const auto &row) {
    return row.second.empty() || row.second.front().empty();
  });
  return summary;
}

static void printText(const Explanation &explanation, const Readings &readings,
                      const Target &target) {
  constexpr int headingWidth = 18;
  const std::vector<Kernel> &kernels = explanation.program.kernels;
  std::cout << "@" << explanation.program.entry << " for " << target.name
            << ": " << counted(std::ssize(kernels), "kernel") << "\n";
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelReport &report = explanation.kernels[i];
    std::cout << "\nkernel " << kernels[i].name;
    if (report.place.line != 0)
      std::cout << " at " << report.place.file << ":" << report.place.line;
    std::cout << "\n" << std::left;
    for (auto [heading, lines] :
         summarize(kernels[i], report, readings[i], target))
      for (const std::string &line : lines)
        std::cout << "  " << std::setw(headingWidth)
                  << std::exchange(heading, "") << line << "\n";
  }
}

static Json kernelJson(const Kernel &kernel, const KernelReport &report,
                       const std::optional<cpu::Reading> &reading) {
  Json accesses = Json::array();
  for (const MemoryUse &use : report.accesses)
    for (auto [bits, count] : use.widths)
      accesses.push_back({{"memory", use.memory},
                          {"kind", use.kind},
                          {"bits", bits},
                          {"instructions", count}});
  return {{"name", kernel.name},
          {"file", report.place.file},
          {"line", report.place.line},
          {"layer", report.place.layer},
          {"ops", report.ops},
          {"problem", report.problem},
          {"schedule", report.schedule},
          {"candidates", report.candidates},
          {"launches", report.launches},
          {"grid", report.grid},
          {"workgroup_size", kernel.workgroupSize},
          {"subgroup_size", kernel.subgroupSize},
          {"workgroup_bytes", kernel.workgroupBytes},
          {"accesses", accesses},
          {"meter", toJson(reading)},
          {"notes", report.notes}};
}

static Json toJson(const Explanation &explanation, const Readings &readings,
                   const Target &target) {
  Json kernels = Json::array();
  for (size_t i = 0; i < explanation.kernels.size(); ++i)
    kernels.push_back(kernelJson(explanation.program.kernels[i],
                                 explanation.kernels[i], readings[i]));
  return {{"entry", explanation.program.entry},
          {"target", target.name},
          {"kernels", kernels}};
}

static Json toJson(const std::vector<StageListing> &listings) {
  Json list = Json::array();
  for (const StageListing &listing : listings)
    list.push_back({{"stage", listing.stage},
                    {"text", listing.text},
                    {"source_lines", listing.sourceLines}});
  return list;
}

static Json toJson(const std::vector<VectorLayout> &layouts) {
  Json list = Json::array();
  for (const VectorLayout &layout : layouts)
    list.push_back({{"file", layout.place.file},
                    {"line", layout.place.line},
                    {"op", layout.op},
                    {"type", layout.type},
                    {"threads", layout.threads},
                    {"registers", layout.registers},
                    {"copies", layout.copies},
                    {"matrix", layout.matrix}});
  return list;
}

/// The source's lines, without the weights that make a model's long.
static std::vector<std::string> linesOf(const std::string &source) {
  constexpr size_t longest = 400;
  std::vector<std::string> lines;
  std::istringstream stream(source.starts_with("ML\xEFR") ? "" : source);
  for (std::string line; std::getline(stream, line);)
    lines.push_back(line.size() > longest ? line.substr(0, longest) + " ..."
                                          : line);
  return lines;
}

/// The user's text reaches the page only as JSON, in which no tag can start.
static std::string toPage(const Explanation &explanation,
                          const Readings &readings, const Target &target,
                          const Source &source) {
  Json data = toJson(explanation, readings, target);
  data["file"] = source.name;
  data["source"] = linesOf(source.contents);
  data["listings"] = toJson(explanation.listings);
  for (size_t i = 0; i < explanation.kernels.size(); ++i) {
    const KernelReport &report = explanation.kernels[i];
    Json &kernel = data["kernels"][i];
    for (const auto &[heading, lines] :
         summarize(explanation.program.kernels[i], report, readings[i], target))
      kernel["summary"][heading] = lines;
    kernel["layouts"] = toJson(report.layouts);
    kernel["listings"] = toJson(report.listings);
  }
  std::string page(pageStart);
  for (char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    page += letter == '<' ? "\\u003c" : std::string(1, letter);
  return page.append(pageEnd);
}

void lanewise::explainCommand(const CommandLine &options) {
  if (std::error_code error;
      std::filesystem::equivalent(options.page, options.program, error))
    throw Error(options.page, " is the input; choose another file");
  Source source = readSource(options.program);
  CompileOptions settings = settingsFor(options);
  Explanation explanation = compiled(
      [&] { return explain(source, settings, !options.page.empty()); });
  Readings readings = cpu::meter(explanation.program);
  if (!options.page.empty())
    writeFile(options.page,
              toPage(explanation, readings, settings.target, source));
  if (options.json)
    std::cout << printJson(toJson(explanation, readings, settings.target));
  else
    printText(explanation, readings, settings.target);
}
