// A parsed program, and calls of its functions with arrays from outside.

#ifndef LANEWISE_REFERENCE_INTERPRETER_H
#define LANEWISE_REFERENCE_INTERPRETER_H

#include "Reference/Frame.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace lanewise::reference {

/// A result, or a memref argument after the call.
struct Answer {
  /// That of its file, as `result0` or `arg2`.
  std::string name;
  /// As in an `Array`: the elements of a memref of vectors add dimensions.
  std::string element;
  std::vector<int64_t> shape;
  mlir::Type scalarType;
  /// Row-major, from cell 0.
  View cells;
};

struct Outcome {
  /// The results, and then the memref arguments.
  std::vector<Answer> answers;
  std::optional<Failure> failure;
  std::string caveat;
};

/// The cells of an array from outside, which are of `format`.
Scalar cellOf(const Array &array, int64_t cell, Format format);

class Interpreter {
public:
  static Compiled<std::unique_ptr<Interpreter>>
  load(const Source &source, const ReferenceOptions &options);

  /// Gives why not, or else nothing.
  std::string select(const std::string &name);
  Program signature();

  /// Reads and updates `state`, which is `globals` or a copy of them.
  Outcome call(const std::vector<Array> &inputs, Precision precision,
               Globals &state);
  Compiled<Outputs> asOutputs(const Outcome &outcome);
  bool wasStopped() const { return options.stop.stop_requested(); }

  Globals globals;

private:
  explicit Interpreter(ReferenceOptions options);

  /// The sizes of a value of `type` that are those of its elements.
  Sizes innerShapeOf(mlir::Type type) const;
  View import(Frame &frame, mlir::BlockArgument argument, const Array &input);
  Answer answer(std::string name, mlir::Type type, const View &value) const;

  ReferenceOptions options;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp entry;
  std::map<std::pair<mlir::Operation *, Precision>, Translation> translations;
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_INTERPRETER_H
