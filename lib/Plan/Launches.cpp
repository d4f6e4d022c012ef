#include "Plan/Launches.h"

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Plan/ConstantData.h"
#include "Plan/HostValues.h"
#include "Plan/Order.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using enum lanewise::Expr::Kind;
using High = lanewise::HostValues::High;

namespace lanewise {
namespace {

/// A row-major array at a byte offset in a buffer.
struct Array {
  int64_t buffer = 0;
  std::vector<Expr> shape;
  int64_t elementBytes = 0;
  Expr offset;

  Expr bytes() const {
    Expr total = constantExpr(elementBytes);
    for (const Expr &size : shape)
      total = binaryExpr(Mul, total, size);
    return total;
  }
};

/// Where control flow keeps the values that it passes on: in a variable, or in
/// a buffer with a variable for each size.
using Places = SmallVector<std::variant<std::string, Array>>;

ValueKind kindOf(Type declared) {
  // A complex number is too large for a variable, and travels as an array.
  if (isa<TensorType, ComplexType>(declared))
    return ValueKind::Tensor;
  if (isa<VectorType>(declared))
    return ValueKind::Vector;
  return isa<BaseMemRefType>(declared) ? ValueKind::Memref : ValueKind::Scalar;
}

/// Twice, for a memref of vectors.
std::string elementOf(Type declared) {
  std::string text;
  llvm::raw_string_ostream(text)
      << getElementTypeOrSelf(getElementTypeOrSelf(declared));
  return text;
}

/// The two parts of a complex number are a dimension only of its buffer.
template <typename Size>
std::vector<Size> declaredShape(Type declared, std::vector<Size> shape) {
  if (isa<ComplexType>(getElementTypeOrSelf(declared)))
    shape.pop_back();
  return shape;
}

Type declaredOr(TypeAttr declared, Type actual) {
  return declared ? declared.getValue() : actual;
}

std::string locatedMessage(cf::AssertOp op) {
  std::string message;
  llvm::raw_string_ostream text(message);
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>())
    text << place.getFilename().getValue() << ":" << place.getLine() << ":"
         << place.getColumn() << ": ";
  text << op.getMsg();
  if (auto layer = op.getLoc()->findInstanceOf<NameLoc>())
    text << " (in " << layer.getName().getValue() << ")";
  return message;
}

class LaunchPlanner {
public:
  LaunchPlanner(const DenseMap<StringAttr, int64_t> &kernels,
                const Options &options, Program &program)
      : kernels(kernels), options(options), program(program) {}

  LogicalResult plan(func::FuncOp host);

private:
  void declareArgument(func::FuncOp host, BlockArgument argument);
  int64_t addBuffer(Buffer buffer);
  Array arrayOf(MemRefType type, ValueRange dynamicSizes, int64_t buffer);
  Expr byteOffset(Value memref, ValueRange indices);

  Steps planBlock(Block &block);
  void planOp(Operation *op, Steps &steps);
  void planGlobal(memref::GetGlobalOp op);
  void planDim(memref::DimOp op);
  void planLaunch(gpu::LaunchFuncOp op, Steps &steps);
  void planIf(scf::IfOp op, Steps &steps);
  void planFor(scf::ForOp op, Steps &steps);
  void planWhile(scf::WhileOp op, Steps &steps);

  std::string newVariable(Value value);
  Places newPlaces(ValueRange range, Steps &steps);
  void standFor(const Places &places, ValueRange range);
  void assign(const Places &places, ValueRange range, Steps &steps);
  void refuse(Operation *op);

  const DenseMap<StringAttr, int64_t> &kernels;
  const Options &options;
  Program &program;
  HostValues values;
  DenseMap<Value, Array> arrays;
  DenseMap<Operation *, Array> globals;
  SymbolTableCollection symbols;
  int64_t statusBuffer = -1;
  bool refused = false;
};

} // namespace

LogicalResult LaunchPlanner::plan(func::FuncOp host) {
  program.entry = host.getName().str();
  for (BlockArgument argument : host.getArguments())
    declareArgument(host, argument);
  program.plan = planBlock(host.front());

  Operation *end = host.front().getTerminator();
  for (auto [i, result] : llvm::enumerate(end->getOperands())) {
    if (!arrays.contains(result)) {
      refuse(end);
      break;
    }
    Type declared =
        declaredOr(host.getResultAttrOfType<TypeAttr>(i, declaredTypeAttr),
                   result.getType());
    program.results.push_back({kindOf(declared), elementOf(declared),
                               declaredShape(declared, arrays[result].shape),
                               arrays[result].buffer});
  }
  if (!refused)
    orderDispatches(program, statusBuffer);
  return failure(refused);
}

void LaunchPlanner::declareArgument(func::FuncOp host, BlockArgument argument) {
  unsigned number = argument.getArgNumber();
  std::string name = "arg" + std::to_string(number);
  Type declared =
      declaredOr(host.getArgAttrOfType<TypeAttr>(number, declaredTypeAttr),
                 argument.getType());
  Argument &entry = program.arguments.emplace_back(
      Argument{kindOf(declared), elementOf(declared)});
  auto type = dyn_cast<MemRefType>(argument.getType());
  if (!type)
    return values.set(argument, variableExpr(name),
                      declared.isSignlessInteger() ? High::Sign
                                                   : High::Unknown);

  entry.buffer = addBuffer({Buffer::Kind::Argument});
  entry.isDonated = host.getArgAttr(number, donatedAttr) != nullptr;
  Array array = {entry.buffer, {}, storageBytes(type.getElementType())};
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    bool dynamic = ShapedType::isDynamic(size);
    entry.shape.push_back(dynamic ? -1 : size);
    array.shape.push_back(
        dynamic ? variableExpr(name + ".dim" + std::to_string(dim))
                : constantExpr(size));
  }
  entry.shape = declaredShape(declared, entry.shape);
  arrays[argument] = std::move(array);
}

int64_t LaunchPlanner::addBuffer(Buffer buffer) {
  program.buffers.push_back(buffer);
  return std::ssize(program.buffers) - 1;
}

Array LaunchPlanner::arrayOf(MemRefType type, ValueRange dynamicSizes,
                             int64_t buffer) {
  Array array = {buffer, {}, storageBytes(type.getElementType())};
  auto next = dynamicSizes.begin();
  for (int64_t size : type.getShape())
    array.shape.push_back(ShapedType::isDynamic(size) ? values.asSigned(*next++)
                                                      : constantExpr(size));
  return array;
}

Expr LaunchPlanner::byteOffset(Value memref, ValueRange indices) {
  const Array &array = arrays[memref];
  Expr position = constantExpr(0);
  for (auto [size, index] : llvm::zip(array.shape, indices))
    position = binaryExpr(Add, binaryExpr(Mul, position, size),
                          values.asSigned(index));
  return binaryExpr(
      Add, array.offset,
      binaryExpr(Mul, position, constantExpr(array.elementBytes)));
}

Steps LaunchPlanner::planBlock(Block &block) {
  Steps steps;
  for (Operation &op : block.without_terminator())
    if (!refused && !values.evaluate(&op, steps))
      planOp(&op, steps);
  return steps;
}

void LaunchPlanner::planOp(Operation *op, Steps &steps) {
  if (op->getNumRegions() && !llvm::all_of(op->getResultTypes(), [](Type type) {
        return type.isIntOrIndexOrFloat() || isa<MemRefType>(type);
      }))
    return refuse(op);
  TypeSwitch<Operation *>(op)
      .Case([&](memref::AllocOp op) {
        Array array =
            arrayOf(op.getType(), op.getDynamicSizes(), addBuffer({}));
        steps.push_back({AllocateStep{array.buffer, array.bytes()}});
        if (op->hasAttr(statusAttr))
          statusBuffer = array.buffer;
        arrays[op] = std::move(array);
      })
      .Case([&](memref::ViewOp op) {
        Array array =
            arrayOf(op.getType(), op.getSizes(), arrays[op.getSource()].buffer);
        array.offset = values.asSigned(op.getByteShift());
        arrays[op] = std::move(array);
      })
      .Case([&](memref::CastOp op) {
        Array array = arrays[op.getSource()];
        arrays[op] = std::move(array);
      })
      .Case([&](memref::CopyOp op) {
        Array from = arrays[op.getSource()], to = arrays[op.getTarget()];
        steps.push_back({CopyStep{from.buffer, to.buffer, from.offset,
                                  to.offset, from.bytes()}});
      })
      .Case([&](memref::StoreOp op) {
        if (!op.getValue().getType().isInteger(32))
          return refuse(op);
        steps.push_back({WriteStep{arrays[op.getMemref()].buffer,
                                   byteOffset(op.getMemref(), op.getIndices()),
                                   values.lowBits(op.getValue())}});
      })
      .Case([&](memref::LoadOp op) {
        steps.push_back(
            {ReadStep{newVariable(op), arrays[op.getMemref()].buffer,
                      byteOffset(op.getMemref(), op.getIndices()),
                      storageBytes(op.getType())}});
      })
      .Case([&](cf::AssertOp op) {
        AssertStep step = {values.asUnsigned(op.getArg()), locatedMessage(op)};
        if (auto quote = op.getArg().getDefiningOp<QuoteOp>())
          for (Value value : quote.getValues())
            step.values.push_back(values.asSigned(value));
        steps.push_back({std::move(step)});
      })
      .Case([&](QuoteOp op) {
        values.set(op, values.asUnsigned(op.getCondition()), High::Zero);
      })
      .Case([&](memref::GetGlobalOp op) { planGlobal(op); })
      .Case([&](memref::DimOp op) { planDim(op); })
      .Case([&](gpu::LaunchFuncOp op) { planLaunch(op, steps); })
      .Case([&](scf::IfOp op) { planIf(op, steps); })
      .Case([&](scf::ForOp op) { planFor(op, steps); })
      .Case([&](scf::WhileOp op) { planWhile(op, steps); })
      .Default([&](Operation *op) { refuse(op); });
}

void LaunchPlanner::planGlobal(memref::GetGlobalOp op) {
  auto global =
      symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  if (!global)
    return refuse(op);
  if (!globals.contains(global)) {
    FailureOr<Global> described = describeGlobal(global, options);
    refused |= failed(described);
    globals[global] =
        arrayOf(global.getType(), {},
                addBuffer({Buffer::Kind::Global, std::ssize(program.globals)}));
    program.globals.push_back(described.value_or(Global()));
  }
  arrays[op] = globals[global];
}

void LaunchPlanner::planDim(memref::DimOp op) {
  Expr dim = values.asSigned(op.getIndex()), result;
  for (auto [i, size] : llvm::enumerate(arrays[op.getSource()].shape)) {
    auto candidate = static_cast<int64_t>(i);
    if (dim.kind != Constant)
      result = selectExpr(binaryExpr(Equal, dim, constantExpr(candidate)), size,
                          result);
    else if (dim.value == candidate)
      result = size;
  }
  values.set(op, result, High::Sign);
}

void LaunchPlanner::planLaunch(gpu::LaunchFuncOp op, Steps &steps) {
  DispatchStep dispatch = {kernels.lookup(op.getKernelName()),
                           {values.asSigned(op.getGridSizeX()),
                            values.asSigned(op.getGridSizeY()),
                            values.asSigned(op.getGridSizeZ())}};
  for (Value operand : op.getKernelOperands()) {
    if (isa<MemRefType>(operand.getType()))
      dispatch.buffers.push_back(arrays[operand].buffer);
    else
      dispatch.pushConstants.push_back(values.lowBits(operand));
  }
  if (auto layer = op.getLoc()->findInstanceOf<NameLoc>())
    dispatch.layer = layer.getName().str();
  if (auto named = op.getLoc()->findInstanceOf<FusedLocWith<StringAttr>>())
    dispatch.op = named.getMetadata().str();
  steps.push_back({std::move(dispatch)});
}

void LaunchPlanner::planIf(scf::IfOp op, Steps &steps) {
  Places results = newPlaces(op.getResults(), steps);
  auto planArm = [&](Block *block) {
    if (!block)
      return Steps();
    Steps arm = planBlock(*block);
    assign(results, block->getTerminator()->getOperands(), arm);
    return arm;
  };
  steps.push_back({IfStep{values.asUnsigned(op.getCondition()),
                          planArm(op.thenBlock()), planArm(op.elseBlock())}});
}

void LaunchPlanner::planFor(scf::ForOp op, Steps &steps) {
  Places carried = newPlaces(op.getRegionIterArgs(), steps);
  assign(carried, op.getInitArgs(), steps);
  standFor(carried, op.getResults());

  // The counter has all 64 bits, so a narrow one cannot wrap past its bound.
  bool isUnsigned = op.getUnsignedCmp();
  auto widen = [&](Value value) {
    return isUnsigned ? values.asUnsigned(value) : values.asSigned(value);
  };
  Expr counter = variableExpr(values.newVariable());
  values.set(op.getInductionVar(), counter,
             isUnsigned ? High::Zero : High::Sign);
  steps.push_back({SetStep{counter.name, widen(op.getLowerBound())}});

  LoopStep loop = {{},
                   binaryExpr(isUnsigned ? LessUnsigned : Less, counter,
                              widen(op.getUpperBound())),
                   planBlock(*op.getBody())};
  assign(carried, op.getYieldedValues(), loop.body);
  loop.body.push_back(
      {SetStep{counter.name, binaryExpr(Add, counter, widen(op.getStep()))}});
  steps.push_back({std::move(loop)});
}

void LaunchPlanner::planWhile(scf::WhileOp op, Steps &steps) {
  Places carried = newPlaces(op.getBeforeArguments(), steps);
  assign(carried, op.getInits(), steps);
  Places passed = newPlaces(op.getAfterArguments(), steps);
  standFor(passed, op.getResults());

  LoopStep loop = {planBlock(*op.getBeforeBody())};
  assign(passed, op.getConditionOp().getArgs(), loop.before);
  loop.body = planBlock(*op.getAfterBody());
  if (refused)
    return;
  loop.condition = values.asUnsigned(op.getConditionOp().getCondition());
  assign(carried, op.getYieldOp().getResults(), loop.body);
  steps.push_back({std::move(loop)});
}

std::string LaunchPlanner::newVariable(Value value) {
  std::string name = values.newVariable();
  values.set(value, variableExpr(name), High::Unknown);
  return name;
}

Places LaunchPlanner::newPlaces(ValueRange range, Steps &steps) {
  Places places;
  for (Value value : range) {
    auto type = dyn_cast<MemRefType>(value.getType());
    if (!type) {
      places.emplace_back(newVariable(value));
      continue;
    }
    Array array = {addBuffer({}), {}, storageBytes(type.getElementType())};
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      array.shape.push_back(variableExpr(values.newVariable()));
    steps.push_back({AllocateStep{array.buffer}});
    places.emplace_back(arrays[value] = array);
  }
  return places;
}

void LaunchPlanner::standFor(const Places &places, ValueRange range) {
  for (auto [place, value] : llvm::zip(places, range))
    if (const auto *name = std::get_if<std::string>(&place))
      values.set(value, variableExpr(*name), High::Unknown);
    else
      arrays[value] = std::get<Array>(place);
}

/// The values may read the variables that they replace, but not the buffers.
void LaunchPlanner::assign(const Places &places, ValueRange range,
                           Steps &steps) {
  Steps updates;
  auto update = [&](const std::string &name, Expr value) {
    if (value.kind != Constant) {
      std::string next = values.newVariable();
      steps.push_back(
          {SetStep{next, std::exchange(value, variableExpr(next))}});
    }
    updates.push_back({SetStep{name, std::move(value)}});
  };
  for (auto [place, value] : llvm::zip(places, range)) {
    if (const auto *name = std::get_if<std::string>(&place)) {
      update(*name, values.lowBits(value));
      continue;
    }
    const Array &from = arrays[value], &to = std::get<Array>(place);
    steps.push_back({AllocateStep{to.buffer, from.bytes()}});
    steps.push_back({CopyStep{from.buffer, to.buffer, {}, {}, from.bytes()}});
    for (auto [size, given] : llvm::zip(to.shape, from.shape))
      update(size.name, given);
  }
  llvm::move(updates, std::back_inserter(steps));
}

void LaunchPlanner::refuse(Operation *op) {
  if (!std::exchange(refused, true))
    op->emitError() << "this '" << op->getName()
                    << "' has no counterpart in a launch plan";
}

LogicalResult planLaunches(func::FuncOp host,
                           const DenseMap<StringAttr, int64_t> &kernels,
                           const Options &options, Program &program) {
  return LaunchPlanner(kernels, options, program).plan(host);
}

} // namespace lanewise
