#include "sconce/trainer/data/arrays/inputs.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/modules/layers/padding.h"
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

bool HoldsTokens(const ArraySet& set, const ArraysConfig& config) {
  if (config.has_tokens()) return config.tokens();
  return set.inputs.holds_integers() && set.inputs.shape.size() == 2 &&
         config.scaling_case() == ArraysConfig::SCALING_NOT_SET &&
         (absl::StrContainsIgnoreCase(set.name, "input_ids") ||
          set.extras.contains("attention_mask") ||
          set.extras.contains("token_type_ids") || config.has_padding_token() ||
          config.task() == ArraysConfig::TOKEN_CLASSIFICATION);
}

absl::StatusOr<ArrayInputs> ArrayInputs::Create(const ArraySet& set,
                                                const ArraysConfig& config,
                                                const FittedData* fitted) {
  const SourcedArray& array = set.inputs;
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
    std::vector<std::int64_t> wanted(config.shape().begin(),
                                     config.shape().end());
    if (CountOf(wanted) != CountOf(shape)) {
      return WrongShape(array, shape, "the field shape is", wanted);
    }
    shape = std::move(wanted);
  }
  if (shape.empty()) shape = {1};
  ArrayInputs inputs;
  inputs.array_ = array;
  inputs.extras_ = set.extras;
  inputs.channels_last_ = config.channels_last();
  inputs.shape_ = std::move(shape);
  inputs.holds_tokens_ = fitted != nullptr
                             ? fitted->spec.input_kind == InputKind::kTokens
                             : HoldsTokens(set, config);
  if (inputs.holds_tokens_ &&
      (inputs.shape_.size() != 1 ||
       config.scaling_case() != ArraysConfig::SCALING_NOT_SET)) {
    return array.Fault(
        "token ids must be one row for each sample, and take neither divisor "
        "nor standardize");
  }
  if (config.has_padding_token()) {
    if (!inputs.holds_tokens_) {
      return array.Fault("padding_token is set, but these are not token ids");
    }
    if (!set.extras.contains("attention_mask")) {
      inputs.padding_token_ = config.padding_token();
    }
  }
  if (fitted == nullptr) return inputs;
  ABSL_RETURN_IF_ERROR(inputs.CheckAgainst(fitted->spec));
  if (!inputs.holds_tokens_) {
    ABSL_RETURN_IF_ERROR(inputs.ScaleAsTrained(config, fitted->preprocessing));
  }
  return inputs;
}

std::vector<std::string> ArrayInputs::ExtraNames() const {
  std::vector<std::string> names;
  if (padding_token_.has_value()) names.emplace_back("attention_mask");
  for (const auto& [name, array] : extras_) names.push_back(name);
  return names;
}

absl::Status ArrayInputs::CheckAgainst(const DataSpec& trained) const {
  const std::vector<std::string> names = ExtraNames();
  // Sequences may be padded to another length.
  const int free = is_sequence() ? 1 : 0;
  if (shape_.size() != trained.input_shape.size() ||
      !std::equal(shape_.begin() + free, shape_.end(),
                  trained.input_shape.begin() + free)) {
    return WrongShape(array_, shape_, "a training sample has",
                      trained.input_shape);
  }
  for (const std::string& name : trained.extra_inputs) {
    if (std::ranges::count(names, name) > 0) continue;
    return array_.Fault("has no ", Quoted(name),
                        " beside it, as the training inputs had",
                        name == "attention_mask" && holds_tokens_
                            ? "; save both in an .npz, or set padding_token"
                            : "; save both in an .npz");
  }
  for (const std::string& name : names) {
    LOG_IF(WARNING, std::ranges::count(trained.extra_inputs, name) == 0)
        << array_.source << ": the model gets " << Quoted(name)
        << " too, which it was not trained with";
  }
  return absl::OkStatus();
}

DataSpec ArrayInputs::Describe() const {
  DataSpec spec = {.input_shape = shape_, .extra_inputs = ExtraNames()};
  // Integers may be features or, for a model that knows its own vocabulary,
  // ids.
  if (!array_.holds_integers()) spec.input_kind = InputKind::kFeatures;
  if (holds_tokens_) spec.input_kind = InputKind::kTokens;
  if (shape_.size() == 3) spec.input_kind = InputKind::kImage;
  return spec;
}

std::int64_t ArrayInputs::VocabularySize() const {
  constexpr std::int64_t kMostTokens = 1 << 24;
  if (!holds_tokens_) return 0;
  std::int64_t largest = 0;
  ForEachPart(array_, at::arange(size()), [&](const at::Tensor& rows) {
    const auto [least, most] = GatherInput(rows).aminmax();
    largest = std::max(largest, most.item<std::int64_t>());
    if (least.item<std::int64_t>() >= 0 && largest < kMostTokens) return true;
    throw StatusError(array_.Fault("token ids must be from 0 to ",
                                   kMostTokens - 1,
                                   "; if these are none, set tokens to false"));
  });
  return largest + 1;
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
  if (holds_tokens_) return;
  if (config.standardize()) {
    // A padded sequence has one scale for all steps, to which padding adds
    // nothing.
    const bool is_padded = shape_.size() <= 2 && is_sequence();
    const Moments moments = MomentsOf(
        [&](const at::Tensor& rows) {
          const TensorDict batch = Gather(rows);
          const at::Tensor& input = batch.at("input");
          return is_padded ? input.index({RealSteps(batch, shape_[0]).ne(0)})
                           : input;
        },
        training_rows, is_padded ? shape_[0] : 1);
    scaling_.tensors = {{kMean, moments.mean}, {kDivisor, moments.deviation}};
  } else if (config.has_divisor() || TypeOf(array_) == kBytes) {
    scaling_.tensors.Set(
        kDivisor,
        at::scalar_tensor(config.has_divisor() ? config.divisor() : 255,
                          at::kDouble));
  }
  if (!scaling_.tensors.empty()) scaling_.metadata[kType] = TypeOf(array_);
}

TensorDict ArrayInputs::Gather(const at::Tensor& indices) const {
  TensorDict batch = {{"input", GatherInput(indices)}};
  if (padding_token_.has_value()) {
    batch.Set("attention_mask",
              batch.at("input").ne(*padding_token_).to(at::kLong));
  }
  for (const auto& [name, array] : extras_) {
    // The built-in models need integers, however these were saved.
    const bool is_whole = !array.holds_floats() || name == "token_type_ids" ||
                          name == "attention_mask" || name == "lengths";
    batch.Set(name, is_whole ? ReadWholeNumbers(array, indices)
                             : ReadNumbers(array, indices));
  }
  return batch;
}

at::Tensor ArrayInputs::GatherInput(const at::Tensor& indices) const {
  at::Tensor rows = holds_tokens_ ? ReadWholeNumbers(array_, indices)
                                  : ReadNumbers(array_, indices);
  if (channels_last_) rows = rows.movedim(-1, 1).contiguous();
  std::vector<std::int64_t> shape = shape_;
  shape.insert(shape.begin(), rows.size(0));
  rows = rows.view(shape);
  if (first_divisor_ != 1) rows /= first_divisor_;
  return Scaled(std::move(rows), scaling_);
}

at::Tensor ArrayInputs::Scaled(at::Tensor rows, const TensorFile& scaling) {
  if (const at::Tensor* mean = scaling.tensors.Find(kMean)) rows -= *mean;
  if (const at::Tensor* by = scaling.tensors.Find(kDivisor)) rows /= *by;
  return rows;
}

}  // namespace sconce::internal
