#include "sconce/modules/kernels/simd.h"

#include <ATen/Version.h>

#include <algorithm>
#include <string>

namespace sconce::internal::kernels {
namespace {

InstructionSet limit = InstructionSet::kAvx512;

InstructionSet AtensInstructionSet() {
  const std::string name = at::get_cpu_capability();
  if (name == "AVX512") return InstructionSet::kAvx512;
  return name == "AVX2" ? InstructionSet::kAvx2 : InstructionSet::kBaseline;
}

}  // namespace

InstructionSet ActiveInstructionSet() {
  static const InstructionSet kBest = AtensInstructionSet();
  return std::min(kBest, limit);
}

void LimitInstructionSet(InstructionSet most) { limit = most; }

}  // namespace sconce::internal::kernels
