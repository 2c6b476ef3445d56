#include "sconce/trainer/data/images/scaling.h"

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/config/validate.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/trainer/data/data_module.h"

namespace sconce::internal {
namespace {

constexpr char kScalingKey[] = "scaling";

bool FollowsModel(const ImagesConfig& config) {
  return !config.has_interpolation() ||
         config.interpolation() == ImagesConfig::AS_MODEL;
}

ImagesConfig ScalingIn(const ImagesConfig& config) {
  ImagesConfig scaling;
  *scaling.mutable_mean() = config.mean();
  *scaling.mutable_deviation() = config.deviation();
  *scaling.mutable_resize() = config.resize();
  if (config.crop_rounds_down()) scaling.set_crop_rounds_down(true);
  if (config.has_bit_depth()) scaling.set_bit_depth(config.bit_depth());
  if (config.interpolation() == ImagesConfig::BICUBIC)
    scaling.set_interpolation(ImagesConfig::BICUBIC);
  return scaling;
}

std::optional<ImagesConfig> ScalingOf(const FittedData* fitted) {
  if (fitted == nullptr) return std::nullopt;
  const auto text = fitted->preprocessing.metadata.find(kScalingKey);
  ImagesConfig scaling;
  if (text != fitted->preprocessing.metadata.end() &&
      google::protobuf::TextFormat::ParseFromString(text->second, &scaling)) {
    return scaling;
  }
  return std::nullopt;
}

}  // namespace

TensorFile StoredScaling(const ImagesConfig& config) {
  std::string text;
  TORCH_CHECK(
      google::protobuf::TextFormat::PrintToString(ScalingIn(config), &text));
  TensorFile file;
  if (!text.empty()) file.metadata[kScalingKey] = text;
  return file;
}

absl::Status CheckKeepsScaling(const FittedData& fitted,
                               const ImagesConfig& config) {
  const std::optional<ImagesConfig> former = ScalingOf(&fitted);
  // A run of format version 1 did not record its scaling.
  if (!former && fitted.format_version == 1) return absl::OkStatus();
  const ImagesConfig& then =
      former ? *former : ImagesConfig::default_instance();
  const auto keeps = [](const auto& given, const auto& trained) {
    return given.empty() || std::ranges::equal(given, trained);
  };
  if (keeps(config.mean(), then.mean()) &&
      keeps(config.deviation(), then.deviation())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "mean and deviation differ from those that the weights were trained "
      "with",
      kRefitAdvice));
}

ImagesConfig WithScalingOf(const std::filesystem::path& published,
                           ImagesConfig config) {
  const std::optional<ImagePreprocessing> theirs =
      published.empty() ? std::nullopt : ReadImagePreprocessing(published);
  if (!theirs) return config;
  const std::vector<std::int64_t> shape =
      DescribePublished(published).spec.input_shape;
  if (!config.has_channels() && !shape.empty())
    config.set_channels(static_cast<std::int32_t>(shape[0]));
  if (config.mean().empty())
    config.mutable_mean()->Add(theirs->mean.begin(), theirs->mean.end());
  if (config.deviation().empty())
    config.mutable_deviation()->Add(theirs->deviation.begin(),
                                    theirs->deviation.end());
  if (!config.has_crop_rounds_down())
    config.set_crop_rounds_down(theirs->crop_rounds_down);
  if (FollowsModel(config) && theirs->is_bicubic)
    config.set_interpolation(ImagesConfig::BICUBIC);
  if (config.resize().empty() && config.size().empty()) {
    config.mutable_resize()->Add(theirs->resize.begin(), theirs->resize.end());
    config.mutable_size()->Add(theirs->size.begin(), theirs->size.end());
  }
  OrThrow(WithContext(ValidateConfig(config), published.string()));
  return config;
}

ImagesConfig WithScalingOf(const FittedData* fitted, ImagesConfig config) {
  if (fitted != nullptr && !fitted->published.empty())
    return WithScalingOf(fitted->published, std::move(config));
  const std::optional<ImagesConfig> scaling = ScalingOf(fitted);
  if (!scaling) return config;
  const ImagesConfig& former = *scaling;
  if (FollowsModel(config)) config.set_interpolation(former.interpolation());
  if (!config.has_crop_rounds_down())
    config.set_crop_rounds_down(former.crop_rounds_down());
  if (!config.has_bit_depth() && former.has_bit_depth())
    config.set_bit_depth(former.bit_depth());
  if (config.mean().empty()) *config.mutable_mean() = former.mean();
  if (config.deviation().empty())
    *config.mutable_deviation() = former.deviation();
  if (config.resize().empty() && config.size().empty() &&
      fitted->spec.input_shape.size() == 3) {
    *config.mutable_resize() = former.resize();
    config.mutable_size()->Add(fitted->spec.input_shape.begin() + 1,
                               fitted->spec.input_shape.end());
  }
  return config;
}

absl::Status CheckDepthIsKnown(const ImagesConfig& given,
                               const ImagesConfig& decided) {
  if (given.has_bit_depth() || !decided.has_bit_depth() ||
      decided.bit_depth() == 16)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      given.path(), ": its 16-bit images use ", decided.bit_depth(),
      " bits, so they are either dark or of a lower depth; set "
      "data.bit_depth"));
}

}  // namespace sconce::internal
