#include "lanewise/Folder.h"
#include "Program/Manifest.h"
#include "Support/Files.h"
#include "Throws.h"

#include <unistd.h>

#include <thread>

using namespace lanewise;
namespace fs = std::filesystem;

/// Only what the loader looks at: the header, the entry point `main`, its
/// workgroup size, binding 1, a push constant, and the end of a function.
static std::vector<uint32_t> outlineOfModule() {
  std::vector<uint32_t> words = {0x07230203, 0x00010300, 0, 9, 0};
  for (std::vector<uint32_t> instruction :
       {std::vector<uint32_t>{15, 5, 1, 0x6e69616d, 0},
        {16, 1, 17, 8, 2, 1},
        {71, 2, 33, 1},
        {72, 3, 0, 35, 0},
        {32, 4, 9, 3},
        {56}}) {
    instruction[0] |= instruction.size() << 16;
    words.insert(words.end(), instruction.begin(), instruction.end());
  }
  return words;
}

static Kernel kernelNamed(const std::string &name) {
  return {.name = name,
          .spirv = outlineOfModule(),
          .workgroupSize = {8, 2, 1},
          .subgroupSize = 8,
          .workgroupBytes = 64,
          .pushConstantWords = 1,
          .writes = {false, true}};
}

/// Uses every field and every kind of step, each with its own values.
static Program sample() {
  Expr size{.kind = Expr::Kind::Variable, .name = "arg0.dim0"};
  auto times = [&](int64_t factor) {
    return Expr{.kind = Expr::Kind::Mul, .operands = {size, {.value = factor}}};
  };
  Steps body = {{DispatchStep{0, {times(2), times(3), size}, {0, 1}, {size}}},
                {CopyStep{2, 1, times(5), times(6), times(7)}}};
  Steps then = {{WriteStep{1, times(8), times(INT64_MIN)}}};
  Function function = {
      .entry = "main",
      .arguments = {{ValueKind::Memref, "bf16", {-1, 3}, 0},
                    {ValueKind::Scalar, "index"}},
      .results = {{ValueKind::Tensor, "i4", {times(9)}, 1}},
      .buffers = {{Buffer::Kind::Argument},
                  {Buffer::Kind::Temporary},
                  {Buffer::Kind::Global, 0}},
      .plan = {
          {AllocateStep{1, times(4)}},
          {SetStep{"i", times(10)}},
          {LoopStep{{{ReadStep{"j", 1, times(11), 2}}}, size, body}},
          {IfStep{size, then, {{AssertStep{size, "a \"b\"\n", {size}}}}}}}};
  return {function,
          "nvidia",
          {Feature::Float16, Feature::CooperativeMatrix},
          {{16, 8, 4, "f16", "f32"}},
          true,
          {kernelNamed("first"), kernelNamed("second")},
          {{.bytes = 3, .data = SharedBytes({1, 2, 3})}}};
}

/// Adds all that format 2 has.
static Program sampleWithState() {
  using enum Global::Start;
  Program program = sample();
  program.globals.push_back(
      {Data, 2, SharedBytes({4, 5}), true, "count", "i16"});
  program.globals.push_back({Zeros, 24, {}, true, "cache", "f32", {2, 3}});
  program.globals.push_back(
      {Global::Start::Weight, 8, {}, false, "w", "f16", {4}, "layer.w"});
  Function &other = program.moreFunctions.emplace_back(Function{"other"});
  other.arguments = {{ValueKind::Tensor, "f32", {2}, 0, /*isDonated=*/true}};
  other.buffers = {{Buffer::Kind::Argument}};
  for (int64_t global = 0; global < 4; ++global)
    other.buffers.push_back({Buffer::Kind::Global, global});
  return program;
}

namespace {

struct Folder : testing::Test {
  void SetUp() override { saveProgram(sample(), folder); }
  void TearDown() override { fs::remove_all(folder); }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const fs::path &file : fs::directory_iterator(folder))
      names.insert(file.filename());
    return names;
  }

  void editManifest(const std::string &from, const std::string &to) const {
    std::string text = printManifest(sample());
    writeFile(folder / manifestFile,
              text.replace(text.find(from), from.size(), to));
  }

  fs::path folder =
      testing::TempDir() + "lanewise-folder-" + std::to_string(getpid());
};

} // namespace

TEST_F(Folder, LoadsWhatWasSaved) {
  Program loaded = loadProgram(folder);
  EXPECT_EQ(printManifest(loaded), printManifest(sample()));
  EXPECT_EQ(asBytes(loaded.globals[0].data.view()), "\1\2\3");
  EXPECT_EQ(loaded.kernels[1].spirv, sample().kernels[1].spirv);
}

TEST_F(Folder, LoadsFunctionsThatShareGlobals) {
  saveProgram(sampleWithState(), folder);
  Program loaded = loadProgram(folder);
  const Function &other = loaded.function("other");
  auto global = [&](size_t buffer) {
    return loaded.globals[other.buffers[buffer].global];
  };
  EXPECT_EQ(loaded.globals.size(), 4U);
  EXPECT_TRUE(other.arguments[0].isDonated);
  EXPECT_EQ(other.buffers[1].global, loaded.buffers[2].global);
  EXPECT_EQ(asBytes(global(2).data.view()), "\4\5");
  EXPECT_EQ(global(3).start, Global::Start::Zeros);
  EXPECT_EQ(global(4).weight, "layer.w");
  EXPECT_ERROR(loaded.function("third"), "holds @main, @other, not @third");
}

TEST_F(Folder, NoticesThatItsDataWasOverwritten) {
  Program loaded = loadProgram(folder);
  writeFile(folder / "data.bin", "");
  EXPECT_ERROR(loaded.globals[0].data.view(), "data.bin has changed");
}

TEST_F(Folder, RemovesStaleKernelsAndNothingElse) {
  writeFile(folder / "mine.spv", "");
  saveProgram({.kernels = {kernelNamed("second")}}, folder);
  EXPECT_THAT(files(),
              testing::ElementsAre("manifest.json", "mine.spv", "second.spv"));
}

TEST_F(Folder, OverwritesNoFileOfTheUsers) {
  writeFile(folder / "mine.spv", "precious");
  EXPECT_ERROR(saveProgram({.kernels = {kernelNamed("mine")}}, folder),
               "mine.spv is in the way");
  EXPECT_EQ(readFile(folder / "mine.spv"), "precious");
  EXPECT_EQ(loadProgram(folder).kernels.size(), 2U);

  writeFile(folder / manifestFile, R"({"name": "my app"})");
  EXPECT_ERROR(saveProgram(sample(), folder), "choose another folder");
}

TEST_F(Folder, GivesAnyKernelAFileOfItsOwnInside) {
  saveProgram({.kernels = {kernelNamed("../a"), kernelNamed("___a")}}, folder);
  EXPECT_THAT(files(),
              testing::ElementsAre("___a.spv", "___a_.1.spv", "manifest.json"));
  EXPECT_EQ(loadProgram(folder).kernels[0].name, "../a");
}

TEST_F(Folder, NamesTheDamageInAManifest) {
  using Damage = std::array<std::string, 3>;
  for (const auto &[from, to, message] : std::vector<Damage>{
           {R"("format": 1)", R"("format": 3)", "has format 3"},
           {R"("plan")", R"("plan)", "manifest.json: not valid JSON"},
           {R"("entry")", R"("exit")", R"(must be an object with "entry")"},
           {"first.spv", "../first.spv", "kernels[0].file must name a file"},
           {"float16", "float8", R"(features[0] is "float8")"},
           {"bf16", "bf17", "arguments[0].element is not an element type"},
           {R"("offset":0)", R"("offset":2)",
            "buffers[2].bytes must be at most 1"},
           {"[0,1]", "[0,3]", "plan[2].body[0].buffers[1] must be at most 2"},
           {"[0,1]", "[0]", "buffers must have 2 items"},
           {R"("mul")", R"("select")", "must have 4 items"},
           {R"("kind":"temporary")", R"("kind":"argument")",
            "buffers[1] must belong to one argument"},
           {"[8,2,1]", "[8,1,1]", "first.spv has workgroups of 8x2x1"},
           {R"("read",)", "", "first.spv uses 2 bindings"},
           {R"(words": 1)", R"(words": 0)", "first.spv uses 1 words of push"},
           {"float16", "\\u001b[2J", R"(is "?[2J")"},
           {"[0,1]", std::string(5000, '['), "not valid JSON"},
           {"[0,1]", std::string(5000, '[') + std::string(5000, ']'),
            "nested deeper"}}) {
    editManifest(from, to);
    EXPECT_ERROR(loadProgram(folder), message);
  }
}

TEST_F(Folder, NamesADamagedKernel) {
  writeFile(folder / "first.spv", readFile(folder / "first.spv").substr(0, 20));
  EXPECT_ERROR(loadProgram(folder), "first.spv is damaged");
  editManifest("crc32", "ignored");
  EXPECT_ERROR(loadProgram(folder), "first.spv is not a whole SPIR-V module");
  fs::remove(folder / "data.bin");
  EXPECT_ERROR(loadProgram(folder), "data.bin: No such file");
}

TEST_F(Folder, FollowsNoLinkOutOfTheFolder) {
  saveProgram(sample(), folder / "inner");
  fs::remove(folder / "inner/data.bin");
  fs::create_symlink("../data.bin", folder / "inner/data.bin");
  EXPECT_ERROR(loadProgram(folder / "inner"), "data.file must name a file in");
}

TEST_F(Folder, DeletesNoFileThatItDidNotWrite) {
  writeFile(folder / "notes.txt", "precious");
  writeFile(folder / "data.bin", "mine now");
  editManifest("first.spv", "notes.txt");
  saveProgram({}, folder);
  EXPECT_EQ(readFile(folder / "notes.txt"), "precious");
  EXPECT_EQ(readFile(folder / "data.bin"), "mine now");
}

TEST_F(Folder, FinishesForAWriterThatWasKilled) {
  Program next = {.kernels = {kernelNamed("moved"), kernelNamed("waiting")}};
  saveProgram(next, folder / ".lanewise-whole");
  fs::rename(folder / ".lanewise-whole/moved.spv", folder / "moved.spv");
  saveProgram(next, folder / ".lanewise-partial");
  saveProgram({.kernels = {kernelNamed("moved")}}, folder);
  EXPECT_THAT(files(), testing::ElementsAre("manifest.json", "moved.spv"));
}

TEST_F(Folder, LoadsWhatAKilledWriterLeft) {
  Program next = loadProgram(folder);
  next.entry = "next";
  next.kernels[0].spirv[2] ^= 1;
  fs::path draft = folder / ".lanewise-whole";
  saveProgram(next, draft);
  std::string moved = next.kernels[0].name + ".spv";
  fs::rename(draft / moved, folder / moved);
  EXPECT_EQ(printManifest(loadProgram(folder)), printManifest(next));
}

TEST_F(Folder, LoadsWhileItIsSaved) {
  Program first = loadProgram(folder), second = first;
  second.kernels[0].spirv[2] ^= 1;
  std::jthread writer([&](const std::stop_token &stop) {
    for (bool isFirst = false; !stop.stop_requested(); isFirst = !isFirst)
      saveProgram(isFirst ? first : second, folder);
  });
  for (int i = 0; i < 100; ++i)
    EXPECT_NO_THROW(loadProgram(folder));
}

TEST_F(Folder, WritersTakeTurns) {
  auto write = [&](const char *name) {
    for (int round = 0; round < 20; ++round)
      saveProgram({.kernels = {kernelNamed(name)}}, folder);
  };
  std::thread other(write, "theirs");
  write("ours");
  other.join();
  EXPECT_THAT(files(),
              testing::UnorderedElementsAre(
                  manifestFile, loadProgram(folder).kernels[0].name + ".spv"));
}
