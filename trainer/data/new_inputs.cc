#include "sconce/trainer/data/new_inputs.h"

#include <cstdint>
#include <span>
#include <string>

#include "absl/strings/str_join.h"

namespace sconce {

std::string NewInputs::TextOf(const at::Tensor& tokens) const {
  const at::Tensor ids = tokens.to(at::kCPU, at::kLong).contiguous();
  return absl::StrJoin(
      std::span(ids.const_data_ptr<std::int64_t>(), ids.numel()), " ");
}

}  // namespace sconce
