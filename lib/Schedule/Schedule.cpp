#include "Schedule/Schedule.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr std::pair<StringLiteral, std::optional<bool> ScheduleOverrides::*>
    switches[] = {{"staging", &ScheduleOverrides::staging},
                  {"matrices", &ScheduleOverrides::matrices},
                  {"prefetch", &ScheduleOverrides::prefetch},
                  {"compact", &ScheduleOverrides::compact}};
constexpr std::pair<StringLiteral, std::optional<int64_t> ScheduleOverrides::*>
    counts[] = {{"threads", &ScheduleOverrides::threads},
                {"items", &ScheduleOverrides::items},
                {"split", &ScheduleOverrides::split}};

std::optional<ProductSizes> parseTile(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, 'x');
  ProductSizes tile{};
  if (parts.size() != tile.size())
    return std::nullopt;
  for (auto [part, size] : llvm::zip_equal(parts, tile))
    if (!llvm::to_integer(part, size, 10) || size < 1 || size > 4096)
      return std::nullopt;
  return tile;
}

std::pair<int64_t, int64_t> rangeOf(StringRef key, const Target &target) {
  if (key == "threads")
    return {target.subgroupSize,
            std::min(target.maxThreads, target.maxWorkgroupSize[0])};
  return {1, key == "items" ? 256 : 1024};
}

/// Returns what is wrong, if anything.
std::string parseEntry(StringRef entry, const Target &target,
                       ScheduleOverrides &user) {
  auto [key, value] = entry.trim().split('=');
  for (auto [name, field] : switches)
    if (key == name) {
      user.*field = value == "on";
      return value == "on" || value == "off"
                 ? ""
                 : ("write " + key + "=on or " + key + "=off").str();
    }
  for (auto [name, field] : counts)
    if (key == name) {
      auto [least, most] = rangeOf(key, target);
      int64_t &count = (user.*field).emplace(0);
      if (llvm::to_integer(value, count, 10) && llvm::isPowerOf2_64(count) &&
          count >= least && count <= most)
        return "";
      return ("the target '" + target.name + "' takes a power of two from " +
              Twine(least) + " to " + Twine(most))
          .str();
    }
  if (key != "tile")
    return "the keys are staging, matrices, prefetch, compact, tile, threads, "
           "items and split";
  user.tile = parseTile(value);
  return user.tile ? ""
                   : "write three sizes from 1 to 4096, as in tile=64x64x16";
}

} // namespace

ScheduleOverrides
ScheduleOverrides::orElse(const ScheduleOverrides &other) const {
  ScheduleOverrides both = *this;
  auto fill = [&](auto field) {
    if (!(both.*field))
      both.*field = other.*field;
  };
  llvm::for_each(llvm::make_second_range(switches), fill);
  llvm::for_each(llvm::make_second_range(counts), fill);
  fill(&ScheduleOverrides::tile);
  return both;
}

std::string ScheduleOverrides::text() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::ListSeparator comma(",");
  if (tile)
    llvm::interleave(*tile, out << comma << "tile=", "x");
  for (auto [name, field] : counts)
    if (const std::optional<int64_t> &count = this->*field)
      out << comma << name << "=" << *count;
  for (auto [name, field] : switches)
    if (const std::optional<bool> &on = this->*field)
      out << comma << name << (*on ? "=on" : "=off");
  return text;
}

FailureOr<ScheduleOverrides> parseSchedule(StringRef text, const Target &target,
                                           Location loc) {
  ScheduleOverrides user;
  SmallVector<StringRef> entries;
  text.split(entries, ',', -1, /*KeepEmpty=*/false);
  for (StringRef entry : entries)
    if (std::string fault = parseEntry(entry, target, user); !fault.empty())
      return emitError(loc) << "schedule '" << entry << "': " << fault;
  if (user.matrices.value_or(false) && target.matrices.empty())
    return emitError(loc) << "schedule 'matrices=on': the target '"
                          << target.name
                          << "' has no cooperative matrices; use matrices=off";
  return user;
}

KernelSchedule KernelSchedule::defaults(const Target &target,
                                        const ScheduleOverrides &user) {
  return {user.threads.value_or(0),
          user.staging.value_or(target.hardware.stagingPays()),
          user.matrices.value_or(!target.has(Quirk::SlowMatrices)),
          user.prefetch.value_or(policyOf(target).prefetches)};
}

std::optional<KernelSchedule> KernelSchedule::of(Operation *op) {
  auto record = op->getAttrOfType<ScheduleAttr>(scheduleAttr);
  if (!record)
    return std::nullopt;
  return KernelSchedule{record.getThreads(),
                        record.getStaging(),
                        record.getMatrices(),
                        record.getPrefetch(),
                        record.getBounded(),
                        record.getMasked(),
                        op->getAttrOfType<OriginAttr>(originAttr)};
}

void KernelSchedule::record(Operation *op) const {
  op->setAttr(scheduleAttr,
              ScheduleAttr::get(op->getContext(), threads, staging, matrices,
                                prefetch, bounded, masksEveryTile));
  if (origin)
    op->setAttr(originAttr, origin);
}

OriginAttr toAttribute(const KernelOrigin &origin, MLIRContext *context) {
  Builder builder(context);
  auto list = [&](ArrayRef<std::string> texts) {
    return builder.getStrArrayAttr(SmallVector<StringRef>(texts));
  };
  return OriginAttr::get(
      context, list(origin.ops), list(origin.notes),
      builder.getStringAttr(origin.problem), builder.getStringAttr(origin.key),
      builder.getStringAttr(origin.chosen), list(origin.candidates),
      builder.getDenseI64ArrayAttr(origin.shares));
}

KernelOrigin fromAttribute(OriginAttr origin) {
  if (!origin)
    return {};
  return {stringsIn(origin.getOps()),     stringsIn(origin.getNotes()),
          origin.getProblem().str(),      origin.getKey().str(),
          origin.getChosen().str(),       stringsIn(origin.getCandidates()),
          origin.getShares().asArrayRef()};
}

std::vector<std::string> stringsIn(ArrayAttr list) {
  std::vector<std::string> texts;
  if (list)
    for (StringRef each : list.getAsValueRange<StringAttr>())
      texts.push_back(each.str());
  return texts;
}

int64_t exchangeReserve(int64_t threads) {
  return std::max<int64_t>(2048, 8 * threads);
}

int64_t usualThreads(const Target &target) {
  return std::max(fewestThreads(target),
                  powerOfTwoBelow(std::min({int64_t{256}, target.maxThreads,
                                            target.maxWorkgroupSize[0]})));
}

int64_t fewestThreads(const Target &target) {
  return target.subgroupSize > 1 ? target.subgroupSize : 32;
}

int64_t enoughWorkgroups(const Target &target) {
  return target.hardware.cores * policyOf(target).workgroupsPerCore;
}

int64_t powerOfTwoAbove(int64_t value) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(value, 1)));
}

int64_t powerOfTwoBelow(int64_t value) {
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max<int64_t>(value, 1)));
}

} // namespace lanewise
