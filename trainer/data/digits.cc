#include <ATen/ops/tensor.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "sconce/base/gzip.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/digits.pb.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace sconce {

// Gzipped CSV: in each row 64 pixels from 0 to 16, and then the digit.
std::string_view EmbeddedDigits();

namespace {

constexpr std::int64_t kSide = 8;
constexpr std::int64_t kPixels = kSide * kSide;

std::shared_ptr<Dataset> ReadDigits() {
  constexpr std::size_t kRoom = 1 << 19;
  std::string text(kRoom, '\0');
  text.resize(OrThrow(internal::ReadFully(
      internal::Gunzipped(internal::BytesOf(EmbeddedDigits())), text)));
  std::vector<std::int64_t> numbers;
  for (const std::string_view cell :
       absl::StrSplit(text, absl::ByAnyChar(",\n"), absl::SkipEmpty())) {
    TORCH_INTERNAL_ASSERT(absl::SimpleAtoi(cell, &numbers.emplace_back()));
  }
  const at::Tensor rows = at::tensor(numbers).view({-1, kPixels + 1});
  return std::make_shared<TensorDataset>(TensorDict{
      {"input", rows.slice(1, 0, kPixels).div(16).view({-1, 1, kSide, kSide})},
      {"target", rows.select(1, kPixels).contiguous()}});
}

class Digits : public DataModule {
 public:
  using Config = DigitsConfig;

  Digits(const Config& /*config*/, const SplitPlan& plan)
      : DataModule({.input_shape = {1, kSide, kSide}, .num_classes = 10},
                   OrThrow(SplitDataset(plan, ReadDigits()))) {}
};
SCONCE_REGISTER(DataModule, Digits);

}  // namespace
}  // namespace sconce
