// Loops, branches, calls, globals and threads in the reference.

#include "Interpreted.h"

using namespace lanewise;
using testing::HasSubstr;

TEST(Control, NarrowCountersNeverWrap) {
  auto trips = [](const std::string &sign, int start, int end, int step) {
    auto constant = [](const std::string &name, int value) {
      return name + " = arith.constant " + std::to_string(value) + " : i8\n";
    };
    return interpreted("func.func @main() -> i8 {" + constant("%start", start) +
                       constant("%end", end) + constant("%step", step) +
                       constant("%zero", 0) + constant("%one", 1) +
                       "%trips = scf.for " + sign + R"(
          %i = %start to %end step %step iter_args(%n = %zero) -> i8 : i8 {
        %more = arith.addi %n, %one : i8
        scf.yield %more : i8
      }
      return %trips : i8 })");
  };
  EXPECT_EQ(trips("", -100, 100, 20), "i8=10");
  EXPECT_EQ(trips("", 0, 127, 100), "i8=2");
  EXPECT_EQ(trips("", 100, 200, 3), "i8=0");
  EXPECT_EQ(trips("unsigned", 100, 200, 3), "i8=34");
  EXPECT_EQ(trips("unsigned", 1, 255, 130), "i8=2");
}

TEST(Control, BranchesPassAllTheirValuesAtOnce) {
  EXPECT_EQ(interpreted(R"(
    func.func @main() -> (i32, tensor<2xi32>, tensor<2xi32>) {
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %start = tensor.splat %one : tensor<2xi32>
      cf.br ^head(%zero, %zero, %one, %start : i32, i32, i32, tensor<2xi32>)
    ^head(%n: i32, %a: i32, %b: i32, %t: tensor<2xi32>):
      %sum = arith.addi %a, %b : i32
      %m = arith.addi %n, %one : i32
      cf.switch %n : i32, [default: ^body, 10: ^done(%a : i32)]
    ^body:
      %u = tensor.insert %m into %t[%c0] : tensor<2xi32>
      %true = arith.constant true
      cf.cond_br %true, ^head(%m, %b, %sum, %u : i32, i32, i32, tensor<2xi32>), ^never
    ^never:
      ub.unreachable
    ^done(%fibonacci: i32):
      return %fibonacci, %t, %start : i32, tensor<2xi32>, tensor<2xi32>
    })"),
            "i32=55; 2xi32=10 1; 2xi32=1 1");
}

TEST(Control, GlobalsLastFromCallToCall) {
  auto program = Reference::load({"test", R"(
    ml_program.global private mutable @seed(dense<5> : tensor<i64>) : tensor<i64>
    memref.global "private" @calls : memref<i64> = dense<0>
    func.func @main() -> (tensor<i64>, i64) {
      %old = ml_program.global_load @seed : tensor<i64>
      %new = arith.addi %old, %old : tensor<i64>
      ml_program.global_store @seed = %new : tensor<i64>
      %calls = memref.get_global @calls : memref<i64>
      %one = arith.constant 1 : i64
      %before = memref.atomic_rmw addi %one, %calls[] : (i64, memref<i64>) -> i64
      return %old, %before : tensor<i64>, i64
    }
    func.func @peek() -> tensor<i64> {
      %seed = ml_program.global_load @seed : tensor<i64>
      return %seed : tensor<i64>
    })"},
                                 {});
  ASSERT_TRUE(program.value) << program.diagnostics;
  Reference &reference = *program.value;
  Compiled<Outputs> first = reference.run({});
  EXPECT_EQ(spelled(first), "i64=5; i64=0");
  // A difference runs the call twice, and yet it counts once.
  EXPECT_EQ(reference.check({}, *first.value).kind, Verdict::Kind::Differs);
  EXPECT_EQ(spelled(reference.run({})), "i64=20; i64=2");
  EXPECT_EQ(reference.select("peek"), "");
  EXPECT_EQ(spelled(reference.run({})), "i64=40");
  reference.reset();
  EXPECT_EQ(spelled(reference.run({})), "i64=5");
}

TEST(Control, TheEntryIsTheOutermost) {
  EXPECT_EQ(interpreted(R"(
    module @inner {
      func.func @main() -> i32 { %c = arith.constant 2 : i32 return %c : i32 }
    }
    func.func @main() -> i32 { %c = arith.constant 1 : i32 return %c : i32 })"),
            "i32=1");
}

TEST(Control, RecursionHasNoReference) {
  EXPECT_THAT(
      interpreted("func.func @main() { call @main() : () -> () return }"),
      HasSubstr("is recursive"));
}

TEST(Control, ShowsProgressAndCanBeStopped) {
  std::stop_source source;
  std::vector<int64_t> seen;
  auto progress = [&](const std::string &, int64_t done, int64_t total) {
    seen.push_back(done);
    if (done == total - 1)
      source.request_stop();
  };
  EXPECT_EQ(interpreted(R"(
    func.func @main() {
      %true = arith.constant true
      scf.while : () -> () { scf.condition(%true) } do { scf.yield }
      return
    })",
                        {.progress = progress, .stop = source.get_token()}),
            "interrupted");
  EXPECT_THAT(seen, testing::ElementsAre(0, 1));
}

TEST(Control, ThreadsMeetOnlyInTheSameTrip) {
  // Thread t takes part in trips t and t + 1, and adds up how many did.
  EXPECT_EQ(interpreted(R"(
    func.func @main() -> memref<4xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %out = memref.alloc() : memref<4xi32>
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%t, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {
        %total = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %zero) -> i32 {
          %since = arith.subi %i, %t : index
          %joins = arith.cmpi ule, %since, %c1 : index
          %count = scf.if %joins -> i32 {
            %all = gpu.subgroup_reduce add %one : (i32) -> i32
            scf.yield %all : i32
          } else {
            scf.yield %zero : i32
          }
          %next = arith.addi %sum, %count : i32
          scf.yield %next : i32
        }
        memref.store %total, %out[%t] : memref<4xi32>
        gpu.terminator
      }
      return %out : memref<4xi32>
    })",
                        {.subgroupSize = 4}),
            "4xi32=3 4 4 2");
}
