// State, donation and late failures, through the C API.

#include "lanewise-c/Compiler.h"

#include <gmock/gmock.h>

#include <cstring>

using testing::HasSubstr;

namespace {

constexpr const char *source = R"(
ml_program.global private mutable @sum(dense<100> : tensor<i32>) : tensor<i32>
func.func @add(%x: tensor<i32>) -> tensor<i32> {
  %zero = arith.constant 0 : i32
  %value = tensor.extract %x[] : tensor<i32>
  %positive = arith.cmpi sgt, %value, %zero : i32
  cf.assert %positive, "not positive"
  %old = ml_program.global_load @sum : tensor<i32>
  %new = arith.addi %old, %x : tensor<i32>
  ml_program.global_store @sum = %new : tensor<i32>
  return %x : tensor<i32>
}
func.func @total() -> tensor<i32> {
  %sum = ml_program.global_load @sum : tensor<i32>
  return %sum : tensor<i32>
})";

template <typename Handle>
std::shared_ptr<Handle> own(Handle *handle, void (*destroy)(Handle *)) {
  return {handle, destroy};
}

using Array = std::shared_ptr<LanewiseArray>;

class CApi : public testing::Test {
protected:
  Array upload(int32_t value) const {
    Array host = own(lanewiseArrayWrap({"i32"}, &value), lanewiseArrayDestroy);
    return own(lanewiseArrayUpload(device.get(), host.get()),
               lanewiseArrayDestroy);
  }

  static Array call(const std::shared_ptr<LanewiseExecutable> &function,
                    const Array &argument = nullptr) {
    LanewiseArray *given = argument.get(), *result = nullptr;
    lanewiseExecutableCall(function.get(), &given, given ? 1 : 0, &result, 1);
    return own(result, lanewiseArrayDestroy);
  }

  /// The number, or the error.
  std::string read(const Array &array) const {
    int32_t value = 0;
    return lanewiseArrayDownload(device.get(), array.get(), &value,
                                 sizeof(value))
               ? std::to_string(value)
               : lanewiseLastError();
  }

  std::shared_ptr<LanewiseDevice> device =
      own(lanewiseDeviceOpen(nullptr), lanewiseDeviceDestroy);
  LanewiseCompileOptions options = {
      .entry = "add", .moreEntries = "total", .donate = "add:0"};
  std::shared_ptr<LanewiseProgram> program =
      own(lanewiseCompile(source, std::strlen(source), &options),
          lanewiseProgramDestroy);
  std::shared_ptr<LanewiseExecutable> add =
                                          own(lanewiseExecutableCreate(
                                                  device.get(), program.get()),
                                              lanewiseExecutableDestroy),
                                      total = own(lanewiseExecutableFunction(
                                                      add.get(), "total"),
                                                  lanewiseExecutableDestroy);
};

TEST_F(CApi, FunctionsShareState) {
  call(add, call(add, upload(7)));
  add.reset();
  EXPECT_EQ(read(call(total)), "114");
  EXPECT_TRUE(lanewiseExecutableReset(total.get()));
  EXPECT_EQ(read(call(total)), "100");
  auto other = own(lanewiseProgramFunction(program.get(), "total"),
                   lanewiseProgramDestroy);
  EXPECT_EQ(lanewiseProgramArgumentCount(other.get()), 0U);
  EXPECT_EQ(lanewiseProgramArgumentCount(program.get()), 1U);
}

TEST_F(CApi, ADonatedArrayIsGone) {
  Array given = upload(7);
  EXPECT_EQ(read(call(add, given)), "7");
  EXPECT_THAT(read(given), HasSubstr("was donated"));
}

TEST_F(CApi, AFailureComesWithTheResultsOrWithSynchronizing) {
  Array result = call(add, upload(0));
  ASSERT_TRUE(result);
  EXPECT_THAT(read(result), HasSubstr("not positive"));
  EXPECT_TRUE(lanewiseDeviceSynchronize(device.get()));
  call(add, upload(0));
  EXPECT_FALSE(lanewiseDeviceSynchronize(device.get()));
}

} // namespace
