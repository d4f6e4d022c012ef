// `explain`: the compiler's decisions as text, as JSON, or as a page.

#include "lanewise/Explain.h"
#include "Faults.h"
#include "Page.h"
#include "Program/Functions.h"
#include "Ranking.h"
#include "Source.h"
#include "Support/Files.h"
#include "Support/Json.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"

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
  // Several temporaries may go by one name.
  std::map<std::tuple<std::string, std::string, int64_t>, int64_t> totals;
  for (const MemoryUse &use : uses)
    for (auto [bits, count] : use.widths)
      totals[{use.memory, use.kind, bits}] += count;
  std::map<std::string, std::vector<std::string>> counts;
  for (const auto &[key, count] : totals) {
    const auto &[memory, kind, bits] = key;
    counts[memory].push_back(counted(count, kind) +
                             (kind.starts_with("matrix")
                                  ? ""
                                  : " of " + std::to_string(bits) + " bits"));
  }
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto &[memory, each] : counts)
    lines.push_back(memory + ": " + listOf(each));
  return lines;
}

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
          {"lane_flops", counts.laneFlops},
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

/// What a user knows a kernel by: its layer, or else its line.
static std::string originOf(const KernelReport &report) {
  if (!report.place.layer.empty())
    return describeLayers(report.layers);
  return report.place.line ? "line " + std::to_string(report.place.line) : "";
}

static std::string percent(double share) {
  return std::to_string(std::lround(100 * share)) + "%";
}

static std::string duration(double ms) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(ms < 1 ? 1 : 2)
       << (ms < 1 ? 1000 * ms : ms) << (ms < 1 ? " us" : " ms");
  return text.str();
}

namespace {

/// All that is known of a program.
struct Findings : Explanation {
  Target target;
  cpu::Metering metering;
  Ranking ranking;
  bool isFromFolder = false;
};

using Table = std::vector<std::vector<std::string>>;

} // namespace

static std::string headline(const Findings &findings) {
  return counted(std::ssize(findings.kernels), "kernel") + ", " +
         duration(findings.ranking.totalMs) +
         (findings.ranking.isMeasured
              ? " measured on the device"
              : " estimated, not measured (--measure runs them)") +
         (findings.metering.stoppedBy.empty()
              ? ""
              : "; the estimates cover only the start of the call: " +
                    findings.metering.stoppedBy);
}

/// The headings, and then a row for each kernel that runs, the slowest first.
static Table tabulate(const Findings &findings) {
  const Ranking &ranking = findings.ranking;
  Table table = {{"name", ranking.isMeasured ? "measured" : "estimated",
                  "of all", "dispatches", "of the device's limit",
                  "held back by", "work", "layer"}};
  for (const RankedKernel &kernel : ranking.kernels) {
    const KernelReport &report = findings.kernels[kernel.index];
    table.push_back(
        {findings.program.kernels[kernel.index].name, duration(kernel.ms),
         percent(ranking.totalMs > 0 ? kernel.ms / ranking.totalMs : 0),
         std::to_string(kernel.dispatches),
         kernel.limit.empty()
             ? ""
             : percent(kernel.shareOfLimit) + " of " + kernel.limit,
         kernel.heldBackBy, report.problem, originOf(report)});
  }
  return table;
}

static void print(const Table &table) {
  std::vector<size_t> widths(table.front().size());
  for (const auto &row : table)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size());
  for (const auto &row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += "  " + row[i] + std::string(widths[i] - row[i].size(), ' ');
    std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << "\n";
  }
}

/// The slowest first, and last those that the call does not run.
static std::vector<size_t> orderOf(const Findings &findings) {
  std::vector<size_t> order;
  order.reserve(findings.kernels.size());
  for (const RankedKernel &kernel : findings.ranking.kernels)
    order.push_back(kernel.index);
  for (size_t i = 0; i < findings.kernels.size(); ++i)
    if (std::ranges::find(order, i) == order.end())
      order.push_back(i);
  return order;
}

static std::string describeTime(const Ranking &ranking, size_t index) {
  auto kernel = std::ranges::find(ranking.kernels, index, &RankedKernel::index);
  if (kernel == ranking.kernels.end())
    return "none: these arguments do not run it, and --input gives others";
  return duration(kernel->ms) +
         (ranking.isMeasured ? " measured" : " estimated") +
         (kernel->heldBackBy.empty() ? "" : ", held back by ") +
         kernel->heldBackBy;
}

/// What both the text and the page say about a kernel, under headings.
using Summary = std::vector<std::pair<std::string, std::vector<std::string>>>;

static Summary summarize(const Findings &findings, size_t index) {
  const Kernel &kernel = findings.program.kernels[index];
  const KernelReport &report = findings.kernels[index];
  std::string grid = extent(report.grid);
  grid += grid == "1" ? " workgroup of " : " workgroups of ";
  grid += extent(kernel.workgroupSize);
  grid += grid.ends_with("of 1") ? " thread" : " threads";
  if (kernel.subgroupSize != 0)
    grid += ", in subgroups of " + std::to_string(kernel.subgroupSize);
  if (report.launches > 1)
    grid += "; launched in " + counted(report.launches, "place");
  Summary summary = {
      {"time", {describeTime(findings.ranking, index)}},
      {"layer", {describeLayers(report.layers)}},
      {"source ops", {listOf(report.ops)}},
      {"problem", {report.problem}},
      {"grid", {grid}},
      {"schedule",
       {report.schedule.empty() && !findings.isFromFolder
            ? "none: a thread program sets its own grid"
            : report.schedule}},
      {"workgroup memory",
       {std::to_string(kernel.workgroupBytes) + " of " +
        std::to_string(findings.target.workgroupBytes) + " bytes"}},
      {"access widths", describe(report.accesses)},
      {"one workgroup", describe(findings.metering.readings[index])},
      {"notes", report.notes}};
  std::erase_if(summary, [](const auto &row) {
    return row.second.empty() || row.second.front().empty();
  });
  return summary;
}

static void printText(const Findings &findings) {
  constexpr int headingWidth = 18;
  const std::vector<Kernel> &kernels = findings.program.kernels;
  std::cout << "@" << findings.program.entry << " for " << findings.target.name
            << ": " << headline(findings) << "\n";
  if (!findings.ranking.kernels.empty())
    print(tabulate(findings));
  for (size_t i : orderOf(findings)) {
    const KernelReport &report = findings.kernels[i];
    std::cout << "\nkernel " << kernels[i].name;
    if (report.place.line != 0)
      std::cout << " at " << report.place.file << ":" << report.place.line;
    std::cout << "\n" << std::left;
    for (auto [heading, lines] : summarize(findings, i))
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
          {"key", report.key},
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

static Json toJson(const Findings &findings) {
  Json kernels = Json::array(), ranking = Json::array();
  for (size_t i = 0; i < findings.kernels.size(); ++i)
    kernels.push_back(kernelJson(findings.program.kernels[i],
                                 findings.kernels[i],
                                 findings.metering.readings[i]));
  for (const RankedKernel &kernel : findings.ranking.kernels)
    ranking.push_back({{"kernel", kernel.index},
                       {"ms", kernel.ms},
                       {"dispatches", kernel.dispatches},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes},
                       {"limit", kernel.limit},
                       {"share_of_limit", kernel.shareOfLimit},
                       {"held_back_by", kernel.heldBackBy}});
  return {{"entry", findings.program.entry},
          {"target", findings.target.name},
          {"measured", findings.ranking.isMeasured},
          {"stopped_by", findings.metering.stoppedBy},
          {"total_ms", findings.ranking.totalMs},
          {"ranking", ranking},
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
static std::string toPage(const Findings &findings, const Source &source) {
  Json data = toJson(findings);
  data["headline"] = headline(findings);
  data["table"] = tabulate(findings);
  data["order"] = orderOf(findings);
  data["timeline"] = Json::array();
  for (const TimedDispatch &dispatch : findings.ranking.timeline)
    data["timeline"].push_back({{"kernel", dispatch.kernel},
                                {"ms", dispatch.ms},
                                {"layer", dispatch.layer}});
  Peaks peaks = peaksOf(findings.target);
  data["peaks"] = {{"memory", peaks.memory},
                   {"lanes", peaks.lanes},
                   {"matrices", peaks.matrices}};
  data["file"] = source.name;
  data["source"] = linesOf(source.contents);
  data["listings"] = toJson(findings.listings);
  for (size_t i = 0; i < findings.kernels.size(); ++i) {
    const KernelReport &report = findings.kernels[i];
    Json &kernel = data["kernels"][i];
    for (const auto &[heading, lines] : summarize(findings, i))
      kernel["summary"][heading] = lines;
    kernel["layouts"] = toJson(report.layouts);
    kernel["listings"] = toJson(report.listings);
  }
  std::string page(pageStart);
  for (char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    page += letter == '<' ? "\\u003c" : std::string(1, letter);
  return page.append(pageEnd);
}

/// A folder records only where each kernel is launched.
static Explanation explainSaved(Program program) {
  Explanation found{std::move(program)};
  found.kernels.resize(found.program.kernels.size(), {.launches = 0});
  forEachStep(found.program.plan, [&](const Step &step) {
    const auto *dispatch = std::get_if<DispatchStep>(&step.action);
    if (!dispatch)
      return;
    KernelReport &report = found.kernels[dispatch->kernel];
    if (report.launches++ == 0) {
      report.place.layer = dispatch->layer;
      report.ops.assign(!dispatch->op.empty(), dispatch->op);
    }
    report.layers.push_back(dispatch->layer);
    std::ranges::transform(
        dispatch->workgroups, report.grid.begin(), [](const Expr &count) {
          return count.kind == Expr::Kind::Constant ? count.value : -1;
        });
  });
  return found;
}

static Findings examine(const std::optional<Source> &source,
                        CommandLine options) {
  if (!source && options.target == "native")
    options.target = profileOf(loadProgram(options.program));
  std::optional<Device> device;
  if (options.measure)
    device = openDevice(options);
  CompileOptions settings =
      device ? settingsOn(*device, options) : settingsFor(options);
  Findings findings = {
      source ? compiled([&] {
        return explain(*source, settings, !options.page.empty());
      })
             : explainSaved(
                   loadEntry(options, device ? &settings.weights : nullptr))};
  findings.isFromFolder = !source;
  findings.target = settings.target;
  std::vector<Array> arguments;
  if (device || !options.inputs.empty())
    arguments = argumentsFor(findings.program, options, /*draws=*/true);
  onCrashSay("the meter crashed; please report it, with the program");
  std::vector<std::vector<int64_t>> shares(findings.kernels.size());
  std::ranges::transform(findings.kernels, shares.begin(),
                         &KernelReport::shares);
  findings.metering = cpu::meter(findings.program, arguments, shares);
  findings.ranking = estimate(findings, findings.metering, findings.target);
  blameDriver();
  if (device)
    adoptTimes(findings.ranking,
               Executable(*device, findings.program).bench(arguments, 0));
  return findings;
}

void lanewise::explainCommand(const CommandLine &options) {
  if (std::error_code error;
      std::filesystem::equivalent(options.page, options.program, error))
    throw Error(options.page, " is the input; choose another file");
  std::optional<Source> source = readUnlessFolder(options);
  Findings findings = examine(source, options);
  if (!options.page.empty())
    writeFile(options.page,
              toPage(findings, source.value_or(Source{options.program})));
  if (options.json)
    std::cout << printJson(toJson(findings));
  else
    printText(findings);
}
