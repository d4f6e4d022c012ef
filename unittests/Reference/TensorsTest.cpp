// Tensors are values, whatever the reference updates in place.

#include "Interpreted.h"

using namespace lanewise;
using testing::HasSubstr;

TEST(Tensors, AnUpdateKeepsWhatIsStillRead) {
  EXPECT_EQ(interpreted(R"(
    !t = tensor<3xindex>
    func.func @main() -> (!t, !t, !t) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %x = tensor.from_elements %c1, %c2, %c3 : !t
      %last, %before = scf.for %i = %c0 to %c3 step %c1
          iter_args(%a = %x, %b = %x) -> (!t, !t) {
        %fresh = tensor.insert %c0 into %x[%i] : !t
        scf.yield %fresh, %a : !t, !t
      }
      %y = tensor.from_elements %c1, %c2, %c3 : !t
      %reversed = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]} outs(%y : !t) {
      ^bb0(%old: index):
        %i = linalg.index 0 : index
        %j = arith.subi %c2, %i : index
        %other = tensor.extract %y[%j] : !t
        linalg.yield %other : index
      } -> !t
      return %last, %before, %reversed : !t, !t, !t
    })"),
            "3xindex=1 2 0; 3xindex=1 0 3; 3xindex=3 2 1");
}

/// With a copy at each write, this would take hours.
TEST(Tensors, SmallWritesInALoopCopyNothing) {
  EXPECT_EQ(interpreted(R"(
    !t = tensor<500000xindex>
    func.func private @put(%t: !t, %i: index) -> !t {
      %u = tensor.insert %i into %t[%i] : !t
      return %u : !t
    }
    func.func @main() -> index {
      %room = tensor.empty() : !t
      %all = affine.for %i = 0 to 500000 iter_args(%t = %room) -> !t {
        %odd = arith.index_cast %i : index to i1
        %u = scf.if %odd -> !t {
          %v = func.call @put(%t, %i) : (!t, index) -> !t
          scf.yield %v : !t
        } else {
          %part = tensor.extract_slice %t[%i] [1] [1] : !t to tensor<1xindex>
          %v = tensor.insert_slice %part into %t[0] [1] [1] : tensor<1xindex> into !t
          scf.yield %v : !t
        }
        affine.yield %u : !t
      }
      %at = arith.constant 4321 : index
      %x = tensor.extract %all[%at] : !t
      return %x : index
    })"),
            "index=4321");
}

static std::string mapped(const std::string &in, const std::string &out) {
  return interpreted(R"(func.func @main() -> tensor<2x3xi32> {
    %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
    %source = tensor.cast %x : tensor<4xi32> to tensor<?xi32>
    %loop = tensor.empty() : tensor<2xi1>
    %start = arith.constant dense<9> : tensor<2x3xi32>
    %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()" +
                     in + ")>, affine_map<(i) -> (" + out + R"()>],
        iterator_types = ["parallel"]}
        ins(%loop, %source : tensor<2xi1>, tensor<?xi32>) outs(%start : tensor<2x3xi32>) {
    ^bb0(%unused: i1, %a: i32, %old: i32):
      linalg.yield %a : i32
    } -> tensor<2x3xi32>
    return %y : tensor<2x3xi32> })");
}

TEST(Tensors, MapsThatAreNoPermutation) {
  EXPECT_EQ(mapped("3 - i * 2", "i, i * 2"), "2x3xi32=4 9 9 9 9 2");
  EXPECT_EQ(mapped("(i + 3) mod 4", "i, 1"), "2x3xi32=9 4 9 9 1 9");
  EXPECT_THAT(mapped("i * 4", "i, 0"),
              HasSubstr("index 4 of dimension 0, whose size is 4"));
  EXPECT_THAT(mapped("i", "i, 0"),
              HasSubstr("'linalg.generic' has sizes that disagree: 2 and 4"));
}

TEST(Tensors, DynamicSizesMustAgree) {
  for (const char *op :
       {"arith.addi %a, %b : !t", "tensor.cast %a : !t to tensor<3xi8>",
        "tensor.insert_slice %a into %b[0] [%c3] [1] : !t into !t",
        "bufferization.materialize_in_destination %a in %b : (!t, !t) -> !t"})
    EXPECT_THAT(interpreted(std::string(R"(!t = tensor<?xi8>
      func.func @main() {
        %c2 = arith.constant 2 : index
        %c3 = arith.constant 3 : index
        %a = tensor.empty(%c2) : !t
        %b = tensor.empty(%c3) : !t
        %c = )") + op + "\nreturn }"),
                HasSubstr("has sizes that disagree: 2 and 3"));
}

TEST(Tensors, ANegativePadCrops) {
  EXPECT_EQ(interpreted(R"(func.func @main() -> tensor<4xindex> {
    %x = arith.constant sparse<[[1], [2]], [7, 8]> : tensor<3xindex>
    %y = tensor.pad %x low[-1] high[2] {
    ^bb0(%i: index):
      tensor.yield %i : index
    } : tensor<3xindex> to tensor<4xindex>
    return %y : tensor<4xindex> })"),
            "4xindex=7 8 2 3");
}

TEST(Tensors, BetweenTensorsAndBuffers) {
  EXPECT_EQ(interpreted(R"(
    !t = tensor<2xi8>
    !m = memref<2xi8>
    func.func @main() -> (!t, !t, !t, !m) {
      %c0 = arith.constant 0 : index
      %five = arith.constant 5 : i8
      %x = arith.constant dense<[1, 2]> : !t
      %copy = bufferization.to_buffer %x : !t to !m
      %snapshot = bufferization.to_tensor %copy : !m to !t
      %fresh = memref.alloc() : !m
      %named = bufferization.to_tensor %fresh : !m to !t
      memref.store %five, %copy[%c0] : !m
      memref.copy %copy, %fresh : !m to !m
      %home = bufferization.to_tensor %copy restrict writable : !m to !t
      %part = tensor.extract_slice %home[1] [1] [1] : !t to tensor<1xi8>
      %new = arith.constant dense<7> : tensor<1xi8>
      %done = bufferization.materialize_in_destination %new in %part
          : (tensor<1xi8>, tensor<1xi8>) -> tensor<1xi8>
      return %x, %snapshot, %named, %copy : !t, !t, !t, !m
    })"),
            "2xi8=1 2; 2xi8=1 2; 2xi8=5 2; 2xi8=5 7");
}

/// The image is 0, 1, 2... in one row, and so is the filter.
TEST(Tensors, EachWinogradAlgorithmConvolves) {
  auto convolved = [](const std::string &name, int m, int r) {
    auto array = [](const std::string &before, int size,
                    const std::string &after) {
      return "tensor<" + before + std::to_string(size) + after + "xf64>\n";
    };
    return interpreted("!x = " + array("1x1x", m + r - 1, "x1") +
                       "!w = " + array("1x1x", r, "x1") +
                       "!y = " + array("1x1x", m, "x1") +
                       "!f = " + array("1x", m + r - 1, "x1x1") +
                       "!i = " + array("1x", m + r - 1, "x1x1x1x1") +
                       "!r = tensor<1x1x" + std::to_string(m) + R"(x1xf32>
      func.func private @at(%k: index) -> f64 {
        %n = arith.index_cast %k : index to i32
        %v = arith.sitofp %n : i32 to f64
        return %v : f64
      }
      func.func @main() -> !r {
        %x = tensor.generate { ^bb0(%a: index, %b: index, %k: index, %d: index):
          %v = func.call @at(%k) : (index) -> f64 tensor.yield %v : f64 } : !x
        %w = tensor.generate { ^bb0(%a: index, %b: index, %k: index, %d: index):
          %v = func.call @at(%k) : (index) -> f64 tensor.yield %v : f64 } : !w
        %ef = tensor.empty() : !f
        %ei = tensor.empty() : !i
        %start = arith.constant dense<1.0> : !y
        %f = linalg.winograd_filter_transform fmr()" +
                       name + R"() ins(%w : !w) outs(%ef : !f) -> !f
        %i = linalg.winograd_input_transform fmr()" +
                       name + R"() ins(%x : !x) outs(%ei : !i) -> !i
        %wide = linalg.broadcast ins(%f : !f) outs(%ei : !i) dimensions = [4, 5]
        %p = arith.mulf %wide, %i : !i
        %y = linalg.winograd_output_transform fmr()" +
                       name + R"() ins(%p : !i) outs(%start : !y) -> !y
        %r = arith.truncf %y : !y to !r
        return %r : !r
      })");
  };
  EXPECT_EQ(convolved("F_2_3", 2, 3), "1x1x2x1xf32=6 9");
  EXPECT_EQ(convolved("F_4_3", 4, 3), "1x1x4x1xf32=6 9 12 15");
  EXPECT_EQ(convolved("F_2_5", 2, 5), "1x1x2x1xf32=31 41");
}
