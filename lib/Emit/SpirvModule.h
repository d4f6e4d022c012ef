// The words of a SPIR-V module with one compute entry point. Instructions may
// be added to its sections in any order. It has version 1.3, or 1.6 if it uses
// an extension that needs that.

#ifndef LANEWISE_EMIT_SPIRVMODULE_H
#define LANEWISE_EMIT_SPIRVMODULE_H

#include "Support/Khronos.h"
#include "lanewise/Target.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <spirv/unified1/spirv.hpp11>

#include <array>
#include <map>

namespace lanewise {

/// 0 is no id.
using Id = uint32_t;
using Words = llvm::SmallVector<uint32_t, 8>;

/// An enumerator, or the union of several masks, as an operand.
template <typename... Enums>
constexpr uint32_t word(Enums... values) {
  return (static_cast<uint32_t>(values) | ...);
}

class SpirvModule {
public:
  Id newId() { return bound++; }

  /// Declares the capabilities and extensions that stand for a feature.
  void require(Feature feature);
  void require(spv::Capability capability) { capabilities.insert(capability); }
  const std::set<Feature> &features() const { return required; }

  /// A type, or with `type` a constant, declared once however often asked for.
  Id intern(spv::Op op, llvm::ArrayRef<uint32_t> operands, Id type = 0);
  /// A type of its own, which can take decorations.
  Id distinctType(spv::Op op, llvm::ArrayRef<uint32_t> operands);
  Id pointerType(spv::StorageClass storage, Id pointee);
  Id variable(spv::StorageClass storage, Id pointee);
  void decorate(Id target, spv::Decoration decoration,
                llvm::ArrayRef<uint32_t> operands = {});
  void setOffset(Id structType, uint32_t member, uint32_t bytes);

  /// These append to the entry point's body.
  void statement(spv::Op op, llvm::ArrayRef<uint32_t> operands);
  Id compute(spv::Op op, Id type, llvm::ArrayRef<uint32_t> operands);
  Id computeGlsl(uint32_t instruction, Id type, llvm::ArrayRef<Id> operands);
  void startBlock(Id label);
  Id currentBlock() const { return block; }

  /// Adds a function. `emitBody` gets the parameters, appends to the function
  /// as it would to the entry point, and gives the value to return.
  Id function(Id result, llvm::ArrayRef<Id> parameters,
              llvm::function_ref<Id(llvm::ArrayRef<Id>)> emitBody);

  /// For a phi, whose last value is known only after the loop's body.
  size_t bodySize() const { return body.size(); }
  void patch(size_t position, Id id) { body[position] = id; }

  std::vector<uint32_t> finish(const std::array<int64_t, 3> &workgroupSize);

private:
  void declareRequirements(std::vector<uint32_t> &out) const;

  static constexpr Id entryPoint = 1, glsl = 2, entryBlock = 3;
  Id bound = 4;
  Id block = entryBlock;
  std::set<Feature> required;
  std::set<spv::Capability> capabilities = {spv::Capability::Shader};
  std::set<llvm::StringRef> extensions;
  std::map<Words, Id> interned;
  Words inputs, otherGlobals;
  std::vector<uint32_t> decorations, globals, locals, body, functions;
};

} // namespace lanewise

#endif // LANEWISE_EMIT_SPIRVMODULE_H
