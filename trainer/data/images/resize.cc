#include "sconce/trainer/data/images/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace sconce::internal {
namespace {

constexpr std::int32_t kHalf = 1 << (Weights::kFractionBits - 1);

double WeightAt(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Filter::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

std::uint8_t AsByte(std::int32_t sum) {
  return std::clamp(sum >> Weights::kFractionBits, 0, 255);
}

void ResizeGreyRow(const std::uint8_t* in, const Weights& weights,
                   std::uint8_t* out) {
  for (std::int64_t x = 0; x < weights.outputs(); ++x) {
    const std::uint8_t* pixel = in + weights.first(x);
    std::int32_t sum = kHalf;
    for (const std::int32_t weight : weights.of(x)) sum += *pixel++ * weight;
    out[x] = AsByte(sum);
  }
}

// Makes two rows at once, in a vector with four lanes for each one's pixel.
void ResizeRgbRows(const Image& in, std::int64_t upper, std::int64_t lower,
                   const Weights& weights, Image& out) {
  using Pair [[gnu::vector_size(8)]] = std::uint32_t;
  using Bytes [[gnu::vector_size(8)]] = std::uint8_t;
  using Sums [[gnu::vector_size(32)]] = std::int32_t;
  const std::uint8_t* const from = in.row(upper);
  const std::ptrdiff_t apart = in.row(lower) - from;
  std::uint8_t* const to[] = {out.row(upper), out.row(lower)};
  for (std::int64_t x = 0, width = out.width(); x < width; ++x) {
    const std::uint8_t* pixel = from + 3 * weights.first(x);
    std::uint32_t words[2];
    Sums sums = Sums{} + kHalf;
    for (const std::int32_t weight : weights.of(x)) {
      std::memcpy(&words[0], pixel, 4);
      std::memcpy(&words[1], pixel + apart, 4);
      const auto bytes = reinterpret_cast<Bytes>(Pair{words[0], words[1]});
      sums += __builtin_convertvector(bytes, Sums) * weight;
      pixel += 3;
    }
    sums = __builtin_elementwise_min(
        __builtin_elementwise_max(sums >> Weights::kFractionBits, Sums{}),
        Sums{} + 255);
    const Bytes result = __builtin_convertvector(sums, Bytes);
    std::memcpy(words, &result, sizeof words);
    std::memcpy(to[0] + 3 * x, &words[0], 3);
    std::memcpy(to[1] + 3 * x, &words[1], 3);
  }
}

Image ResizeAcross(const Image& in, const Weights& weights) {
  Image out(weights.outputs(), in.height(), in.channels());
  if (in.channels() == 1) {
    for (std::int64_t y = 0; y < in.height(); ++y) {
      ResizeGreyRow(in.row(y), weights, out.row(y));
    }
  } else {
    for (std::int64_t y = 0; y < in.height(); y += 2) {
      ResizeRgbRows(in, y, std::min(y + 1, in.height() - 1), weights, out);
    }
  }
  return out;
}

Image ResizeDown(const Image& in, const Weights& weights) {
  Image out(in.width(), weights.outputs(), in.channels());
  const std::int64_t bytes = in.width() * in.channels();
  std::vector<std::int32_t> sums(bytes);
  for (std::int64_t y = 0; y < out.height(); ++y) {
    std::ranges::fill(sums, kHalf);
    std::int64_t source = weights.first(y);
    for (const std::int32_t weight : weights.of(y)) {
      const std::uint8_t* const row = in.row(source++);
      for (std::int64_t i = 0; i < bytes; ++i) sums[i] += row[i] * weight;
    }
    std::ranges::transform(sums, out.row(y), AsByte);
  }
  return out;
}

Image ResizeAnywhere(Image image, const Weights& across, const Weights& down) {
  if (!across.is_identity()) image = ResizeAcross(image, across);
  if (!down.is_identity()) image = ResizeDown(image, down);
  return image;
}

// The same integers, with a vector multiplication that older processors lack.
[[gnu::target("avx2"), gnu::flatten]] Image ResizeWithAvx2(
    Image image, const Weights& across, const Weights& down) {
  return ResizeAnywhere(std::move(image), across, down);
}

}  // namespace

Weights::Weights(Extent crop, std::int64_t resized, Extent kept, Filter filter)
    : needed_{crop.begin + kept.begin, kept.size}, outputs_(kept.size) {
  if (resized == crop.size) return;
  const double scale = static_cast<double>(crop.size) / resized;
  const double spread = std::max(scale, 1.0);
  const double reach = (filter == Filter::kBilinear ? 1 : 2) * spread;
  const double inverse = 1 / spread;
  const auto edge = [&](double place) {
    return std::clamp<std::int64_t>(std::floor(place + 0.5), 0, crop.size);
  };
  const std::int64_t origin = edge((kept.begin + 0.5) * scale - reach);
  std::vector<double> exact;
  for (std::int64_t output = kept.begin; output < kept.end(); ++output) {
    const double centre = (output + 0.5) * scale;
    const std::int64_t first = edge(centre - reach);
    const std::int64_t end = edge(centre + reach);
    exact.clear();
    double total = 0;
    for (std::int64_t x = first; x < end; ++x) {
      total +=
          exact.emplace_back(WeightAt(filter, (x - centre + 0.5) * inverse));
    }
    taps_.push_back({first - origin, weights_.size(), exact.size()});
    for (const double weight : exact) {
      weights_.push_back(std::lround(weight / total * (1 << kFractionBits)));
    }
    needed_ = {crop.begin + origin, end - origin};
  }
}

Image Resize(Image needed, const Weights& across, const Weights& down) {
  return (__builtin_cpu_supports("avx2") ? ResizeWithAvx2 : ResizeAnywhere)(
      std::move(needed), across, down);
}

}  // namespace sconce::internal
