#include "sconce/trainer/data/images/transform.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/images/framing.h"
#include "sconce/trainer/data/images/resize.h"

namespace sconce::internal {
namespace {

absl::Status Check(const ImagesConfig& config) {
  if (config.channels() == 2) {
    return absl::InvalidArgumentError("channels: must be 1 or 3");
  }
  if (config.size_size() > 2 || config.resize_size() > 2) {
    return absl::InvalidArgumentError(
        "size and resize: each takes one number, or a height and a width");
  }
  for (const auto& [name, count] : {std::pair("mean", config.mean_size()),
                                    {"deviation", config.deviation_size()}}) {
    if (count > 1 && count != config.channels()) {
      return absl::InvalidArgumentError(
          absl::StrCat(name, ": has ", count, " values, but channels is ",
                       config.channels()));
    }
  }
  const auto& crop = config.random_resized_crop();
  if (crop.min_scale() > crop.max_scale() ||
      crop.min_ratio() > crop.max_ratio()) {
    return absl::InvalidArgumentError(
        "random_resized_crop: a minimum is above its maximum");
  }
  return absl::OkStatus();
}

float ForChannel(const google::protobuf::RepeatedField<double>& values,
                 int channel, float unset) {
  if (values.empty()) return unset;
  return values[std::min(channel, values.size() - 1)];
}

// The part of the window that is not black.
Extent Kept(const Framing::Axis& axis) {
  const std::int64_t begin = std::max<std::int64_t>(axis.window.begin, 0);
  return {begin, std::min(axis.window.end(), axis.resized) - begin};
}

// The source pixel nearest to the centre of the window's `i`th, or -1.
std::int64_t Nearest(const Framing::Axis& axis, std::int64_t i) {
  const std::int64_t place = axis.window.begin + i;
  if (place < 0 || place >= axis.resized) return -1;
  return axis.crop.begin +
         (2 * place + 1) * axis.crop.size / (2 * axis.resized);
}

}  // namespace

absl::StatusOr<ImageTransform> ImageTransform::Create(
    ImagesConfig config, const std::vector<std::int64_t>& shape,
    bool shows_alpha) {
  if (shape.size() != 3) {
    return absl::InvalidArgumentError("the model was not trained on images");
  }
  if (!config.has_channels()) {
    const bool in_colour =
        config.mean_size() == 3 || config.deviation_size() == 3;
    config.set_channels(in_colour ? 3 : shape[0]);
  }
  if (config.size().empty()) *config.mutable_size() = config.resize();
  if (config.size().empty()) {
    config.mutable_size()->Add(shape.begin() + 1, shape.end());
  }
  if (config.size_size() == 1) config.add_size(config.size(0));
  ABSL_RETURN_IF_ERROR(Check(config));

  ImageTransform transform;
  transform.values_.resize(config.channels());
  for (int c = 0; c < config.channels(); ++c) {
    for (int byte = 0; byte < 256; ++byte) {
      transform.values_[c][byte] =
          (static_cast<float>(byte) / 255 - ForChannel(config.mean(), c, 0)) /
          ForChannel(config.deviation(), c, 1);
    }
  }
  transform.flattening_.shows_alpha = shows_alpha;
  if (config.has_bit_depth())
    transform.flattening_.bit_depth = config.bit_depth();
  transform.config_ = std::move(config);
  return transform;
}

absl::Status ImageTransform::Apply(std::string_view bytes, SplitMix* random,
                                   float* out) const {
  ABSL_ASSIGN_OR_RETURN(Decoder decoder,
                        Decoder::Open(bytes, config_.max_pixels()));
  const auto [x, y, flip] = Frame(config_, decoder.shape(), random);
  const Region kept = {Kept(x), Kept(y)};
  if (kept.x.size < x.window.size || kept.y.size < y.window.size) {
    const std::int64_t plane = x.window.size * y.window.size;
    for (int c = 0; c < config_.channels(); ++c) {
      std::fill_n(out + c * plane, plane, values_[c][0]);
    }
    if (kept.x.size <= 0 || kept.y.size <= 0) return absl::OkStatus();
  }
  const Filter filter = config_.interpolation() == ImagesConfig::BICUBIC
                            ? Filter::kBicubic
                            : Filter::kBilinear;
  const Weights across(x.crop, x.resized, kept.x, filter);
  const Weights down(y.crop, y.resized, kept.y, filter);
  ABSL_ASSIGN_OR_RETURN(Image image, std::move(decoder).Read(
                                         {across.needed(), down.needed()},
                                         config_.channels() == 1, flattening_));
  Paint(Resize(std::move(image), across, down), kept.x.begin - x.window.begin,
        kept.y.begin - y.window.begin, flip, out);
  return absl::OkStatus();
}

absl::Status ImageTransform::ApplyToMask(std::string_view bytes,
                                         SplitMix* random,
                                         std::int64_t* out) const {
  ABSL_ASSIGN_OR_RETURN(
      Decoder decoder,
      Decoder::Open(bytes, config_.max_pixels(), PixelUse::kMask));
  ABSL_ASSIGN_OR_RETURN(const Mask mask, std::move(decoder).ReadMask());
  const auto [x, y, flip] = Frame(config_, mask.shape, random);
  std::vector<std::int64_t> columns(x.window.size);
  for (std::int64_t i = 0; i < x.window.size; ++i) columns[i] = Nearest(x, i);
  if (flip) std::ranges::reverse(columns);
  for (std::int64_t i = 0; i < y.window.size; ++i) {
    const std::int64_t row = Nearest(y, i);
    for (const std::int64_t column : columns) {
      *out++ = row < 0 || column < 0
                   ? -1
                   : mask.values[row * mask.shape.width + column];
    }
  }
  return absl::OkStatus();
}

void ImageTransform::Paint(const Image& image, std::int64_t left,
                           std::int64_t top, bool flip, float* out) const {
  const std::int64_t height = config_.size(0);
  const std::int64_t width = config_.size(1);
  const int channels = image.channels();
  const int step = flip ? -1 : 1;
  for (int c = 0; c < config_.channels(); ++c) {
    const std::array<float, 256>& values = values_[c];
    for (std::int64_t y = 0; y < image.height(); ++y) {
      const std::uint8_t* const from = image.row(y) + c % channels;
      float* const to = out + (c * height + top + y) * width +
                        (flip ? width - 1 - left : left);
      for (std::int64_t x = 0; x < image.width(); ++x) {
        to[x * step] = values[from[x * channels]];
      }
    }
  }
}

}  // namespace sconce::internal
