#include "sconce/trainer/data/arrays/inputs.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/trainer/data/arrays/numbers.h"

namespace sconce::internal {
namespace {

constexpr char kMean[] = "mean";
constexpr char kDivisor[] = "divisor";
constexpr char kType[] = "type";
constexpr std::string_view kBytes = "uint8";

// Only uint8 implies a scale, so the rest need no widths.
std::string_view TypeOf(const Array& array) {
  if (array.kind == ElementKind::kUnsigned && array.element_bytes == 1)
    return kBytes;
  if (array.kind == ElementKind::kBool) return "booleans";
  return array.holds_integers() ? "other integers" : "floats";
}

// Of the training inputs, or empty if it is not known. A run that scales
// nothing stores nothing, and so cannot have had uint8.
std::string_view TypeOf(const TensorFile& scaling) {
  const auto type = scaling.metadata.find(kType);
  if (type != scaling.metadata.end()) return type->second;
  return scaling.tensors.empty() ? "another type" : "";
}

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
  if (fitted != nullptr) {
    ABSL_RETURN_IF_ERROR(inputs.ScaleAsTrained(config, fitted->preprocessing));
  }
  return inputs;
}

absl::Status ArrayInputs::ScaleAsTrained(const ArraysConfig& config,
                                         const TensorFile& trained) {
  scaling_ = trained;
  const std::string_view type = TypeOf(trained);
  const bool is_standardised = trained.tensors.Find(kMean) != nullptr;
  if (!type.empty() && (type == kBytes) != (TypeOf(array_) == kBytes)) {
    const absl::Status doubt =
        array_.Fault("holds ", TypeOf(array_), ", but training had ", type,
                     ", which may be on another scale");
    if (!config.has_divisor()) {
      return absl::InvalidArgumentError(absl::StrCat(
          doubt.message(), "; convert it, or set divisor",
          is_standardised
              ? " to what brings it to that scale"
              : ", such as 255 for values up to 255 or 1 for none"));
    }
    // The divisor may be left over from the run's config.
    LOG(WARNING) << doubt.message() << "; it is divided by " << config.divisor()
                 << ", as divisor says";
  }
  if (!config.has_divisor()) return absl::OkStatus();
  if (is_standardised) {
    first_divisor_ = config.divisor();
  } else {
    scaling_.tensors.Set(kDivisor,
                         at::scalar_tensor(config.divisor(), at::kDouble));
  }
  return absl::OkStatus();
}

void ArrayInputs::Fit(const ArraysConfig& config,
                      const at::Tensor& training_rows) {
  if (config.standardize()) {
    const Moments moments = MomentsOf(
        [&](const at::Tensor& rows) { return Gather(rows); }, training_rows);
    scaling_.tensors = {{kMean, moments.mean}, {kDivisor, moments.deviation}};
  } else if (config.has_divisor() || TypeOf(array_) == kBytes) {
    scaling_.tensors.Set(
        kDivisor,
        at::scalar_tensor(config.has_divisor() ? config.divisor() : 255,
                          at::kDouble));
  }
  if (!scaling_.tensors.empty()) scaling_.metadata[kType] = TypeOf(array_);
}

at::Tensor ArrayInputs::Gather(const at::Tensor& indices) const {
  at::Tensor rows = ReadNumbers(array_, indices);
  if (channels_last_) rows = rows.movedim(-1, 1).contiguous();
  std::vector<std::int64_t> shape = shape_;
  shape.insert(shape.begin(), rows.size(0));
  rows = rows.view(shape);
  if (first_divisor_ != 1) rows /= first_divisor_;
  if (const at::Tensor* mean = scaling_.tensors.Find(kMean)) rows -= *mean;
  if (const at::Tensor* by = scaling_.tensors.Find(kDivisor)) rows /= *by;
  return rows;
}

}  // namespace sconce::internal
