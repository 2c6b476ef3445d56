#include "sconce/trainer/data/arrays/inputs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "sconce/trainer/data/arrays/numbers.h"

namespace sconce::internal {
namespace {

constexpr char kMean[] = "mean";
constexpr char kDivisor[] = "divisor";

// In floating point, which cannot overflow.
double CountOf(const std::vector<std::int64_t>& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

absl::Status WrongShape(const SourcedArray& array,
                        const std::vector<std::int64_t>& found,
                        const char* other,
                        const std::vector<std::int64_t>& wanted) {
  return array.Fault("a sample has the shape [", absl::StrJoin(found, ", "),
                     "], but ", other, " [", absl::StrJoin(wanted, ", "), "]");
}

}  // namespace

absl::StatusOr<ArrayInputs> ArrayInputs::Create(SourcedArray array,
                                                const ArraysConfig& config,
                                                const FittedData* fitted) {
  if (array.holds_strings()) return array.Fault("inputs must be numbers");
  std::vector<std::int64_t> shape(array.shape.begin() + 1, array.shape.end());
  if (config.channels_last()) {
    if (shape.size() < 2) {
      return array.Fault(
          "channels_last needs samples of two dimensions or more");
    }
    std::ranges::rotate(shape, shape.end() - 1);
  }
  if (!config.shape().empty()) {
    std::vector<std::int64_t> set(config.shape().begin(), config.shape().end());
    if (CountOf(set) != CountOf(shape)) {
      return WrongShape(array, shape, "the field shape is", set);
    }
    shape = std::move(set);
  }
  if (shape.empty()) shape = {1};
  if (fitted != nullptr && shape != fitted->spec.input_shape) {
    return WrongShape(array, shape, "a training sample has",
                      fitted->spec.input_shape);
  }
  ArrayInputs inputs;
  inputs.array_ = std::move(array);
  inputs.channels_last_ = config.channels_last();
  inputs.shape_ = std::move(shape);
  if (fitted != nullptr) inputs.scaling_ = fitted->preprocessing;
  return inputs;
}

void ArrayInputs::Fit(const ArraysConfig& config,
                      const at::Tensor& training_rows) {
  if (config.standardize()) {
    const Moments moments = MomentsOf(
        [&](const at::Tensor& rows) { return Gather(rows); }, training_rows);
    scaling_.tensors = {{kMean, moments.mean}, {kDivisor, moments.deviation}};
  } else if (config.has_divisor() || (array_.kind == ElementKind::kUnsigned &&
                                      array_.element_bytes == 1)) {
    scaling_.tensors.Set(
        kDivisor,
        at::scalar_tensor(config.has_divisor() ? config.divisor() : 255,
                          at::kDouble));
  }
}

at::Tensor ArrayInputs::Gather(const at::Tensor& indices) const {
  at::Tensor rows = ReadNumbers(array_, indices);
  if (channels_last_) rows = rows.movedim(-1, 1).contiguous();
  std::vector<std::int64_t> shape = shape_;
  shape.insert(shape.begin(), rows.size(0));
  rows = rows.view(shape);
  if (const at::Tensor* mean = scaling_.tensors.Find(kMean)) rows -= *mean;
  if (const at::Tensor* by = scaling_.tensors.Find(kDivisor)) rows /= *by;
  return rows;
}

}  // namespace sconce::internal
