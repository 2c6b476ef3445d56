// Max pooling of channels-last images. For the backward pass it keeps one byte
// a result, where ATen keeps the input and eight bytes.

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>

#include "sconce/modules/kernels/image/geometry.h"
#include "sconce/modules/kernels/image/tensors.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

template <typename V>
using Bytes = Vector<std::uint8_t, kLanes<V>>;

// The winning taps that are kept for a pixel: whole vectors of any width.
std::int64_t TapsPerPixel(const Geometry& geometry) {
  return RoundUp(geometry.inputs, 16);
}

// The part of an output pixel's window that lies within the image.
struct Window {
  Window(const Geometry& geometry, std::int64_t image, std::int64_t row,
         std::int64_t column)
      : kernel_width(geometry.columns.kernel),
        channels(geometry.inputs),
        line(geometry.columns.size * channels),
        rows(Inside(geometry.rows, row)),
        columns(Inside(geometry.columns, column)),
        origin((image * geometry.rows.size + geometry.rows.Start(row)) * line +
               geometry.columns.Start(column) * channels) {}

  static Range Inside(const Axis& axis, std::int64_t output) {
    const std::int64_t start = axis.Start(output);
    return {std::max<std::int64_t>(-start, 0),
            std::min(axis.kernel, axis.size - start)};
  }

  int first_tap() const { return rows.begin * kernel_width + columns.begin; }

  // Calls `body(tap, offset in the input)`, row by row.
  template <typename Body>
  SCONCE_INLINE void ForEachTap(const Body& body) const {
    for (std::int64_t i = rows.begin; i < rows.end; ++i) {
#pragma nounroll
      for (std::int64_t j = columns.begin; j < columns.end; ++j)
        body(static_cast<int>(i * kernel_width + j),
             origin + i * line + j * channels);
    }
  }

  std::int64_t kernel_width;
  std::int64_t channels;
  std::int64_t line;
  Range rows;
  Range columns;
  std::int64_t origin;
};

// Calls `body(pixel, window)` for these rows of the result, which are counted
// through all images.
template <typename Body>
SCONCE_INLINE inline void ForEachWindow(const Geometry& geometry, Range rows,
                                        const Body& body) {
  const std::int64_t height = geometry.rows.outputs();
  const std::int64_t width = geometry.columns.outputs();
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = 0; column < width; ++column)
      body(row * width + column,
           Window(geometry, row / height, row % height, column));
  }
}

// As in ATen, the first of equal values wins, and the last NaN.
void PoolRows(const Geometry& geometry, Range rows, const float* input,
              float* result, std::uint8_t* winners) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachWindow(
        geometry, rows,
        [&](std::int64_t pixel, const Window& window) SCONCE_INLINE {
          ForEachVector<V>(window.channels, [&](std::int64_t j,
                                                auto part) SCONCE_INLINE {
            V best = -std::numeric_limits<float>::infinity();
            Ints<V> winner = window.first_tap();
            window.ForEachTap([&](int tap, std::int64_t offset) SCONCE_INLINE {
              const V value = part.Load(input + offset + j);
              const Ints<V> wins =
                  (value > best) | (value != value);  // NOLINT: it is NaN.
              best = wins ? value : best;
              winner = wins ? Ints<V>(tap) : winner;
            });
            part.Store(result + pixel * window.channels + j, best);
            const auto bytes = __builtin_convertvector(winner, Bytes<V>);
            std::memcpy(winners + pixel * TapsPerPixel(geometry) + j, &bytes,
                        sizeof(bytes));
          });
        });
  });
}

void SpreadImage(const Geometry& geometry, std::int64_t image,
                 const float* gradient, const std::uint8_t* winners,
                 float* result) {
  const std::int64_t size =
      geometry.rows.size * geometry.columns.size * geometry.inputs;
  std::fill_n(result + image * size, size, 0.0f);
  const Range rows = {image * geometry.rows.outputs(),
                      (image + 1) * geometry.rows.outputs()};
  Vectorized([=]<typename V>() SCONCE_INLINE {
    ForEachWindow(
        geometry, rows,
        [&](std::int64_t pixel, const Window& window) SCONCE_INLINE {
          ForEachVector<V>(window.channels, [&](std::int64_t j,
                                                auto part) SCONCE_INLINE {
            Bytes<V> bytes;
            std::memcpy(&bytes, winners + pixel * TapsPerPixel(geometry) + j,
                        sizeof(bytes));
            const auto winner = __builtin_convertvector(bytes, Ints<V>);
            const V value = part.Load(gradient + pixel * window.channels + j);
            window.ForEachTap([&](int tap, std::int64_t offset) SCONCE_INLINE {
              float* const to = result + offset + j;
              part.Store(to, part.Load(to) + (winner == tap ? value : V(0.0f)));
            });
          });
        });
  });
}

class MaxPoolBackward : public KernelNode {
 public:
  explicit MaxPoolBackward(const Geometry& geometry) : geometry_(geometry) {}

  std::string name() const override { return "sconce::MaxPoolBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient = DenseImages(given);
    const at::Tensor winners = Saved(0);
    const at::Tensor result =
        NewImages({geometry_.images, geometry_.inputs, geometry_.rows.size,
                   geometry_.columns.size});
    ParallelFor(
        geometry_.images, RowsPerThread(result.numel() / geometry_.images),
        [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t image = begin; image < end; ++image) {
            SpreadImage(geometry_, image, Read(gradient),
                        winners.const_data_ptr<std::uint8_t>(), Write(result));
          }
        });
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    const auto& [images, channels, outputs, rows, columns] = geometry_;
    const at::Tensor taps =
        Saved(0).narrow(3, 0, channels).permute({0, 3, 1, 2}).to(at::kLong);
    const auto starts = [](const Axis& axis) {
      return at::arange(axis.outputs(), at::kLong) * axis.stride - axis.padding;
    };
    const at::Tensor places =
        (starts(rows).unsqueeze(1) + taps.floor_divide(columns.kernel)) *
            columns.size +
        starts(columns) + taps % columns.kernel;
    return {gradient.new_zeros({images, channels, rows.size * columns.size})
                .scatter_add(2, places.flatten(2), gradient.flatten(2))
                .view({images, channels, rows.size, columns.size})};
  }

  Geometry geometry_;
};

std::optional<at::Tensor> MaxPool(const at::Tensor& x, at::IntArrayRef kernel,
                                  at::IntArrayRef stride,
                                  at::IntArrayRef padding,
                                  at::IntArrayRef dilation, bool ceil_mode) {
  const auto kernels = Pair(kernel);
  const auto strides = stride.empty() ? kernels : Pair(stride);
  const auto paddings = Pair(padding);
  if (!IsPlain(x) || !WantsChannelsLast(x) || !kernels || !strides ||
      !paddings || ceil_mode ||
      Pair(dilation) != std::array<std::int64_t, 2>{1, 1}) {
    return std::nullopt;
  }
  const auto axis = [&](int i) {
    return Axis{x.size(2 + i), (*kernels)[i], (*strides)[i], (*paddings)[i]};
  };
  const Geometry geometry = {x.size(0), x.size(1), x.size(1), axis(0), axis(1)};
  // A tap's number must fit in a byte.
  constexpr std::int64_t kWidest = 16;
  for (const Axis& side : {geometry.rows, geometry.columns}) {
    if (side.kernel > kWidest || side.padding > side.kernel / 2 ||
        !side.IsValid())
      return std::nullopt;
  }
  const std::int64_t height = geometry.rows.outputs();
  const std::int64_t width = geometry.columns.outputs();
  const at::Tensor input = DenseImages(x);
  at::Tensor result =
      NewImages({geometry.images, geometry.inputs, height, width});
  const at::Tensor winners = at::detail::empty_cpu(
      {geometry.images, height, width, TapsPerPixel(geometry)}, at::kByte);
  ParallelFor(geometry.images * height,
              RowsPerThread(geometry.columns.size * geometry.inputs),
              [&](std::int64_t begin, std::int64_t end) {
                PoolRows(geometry, {begin, end}, Read(input), Write(result),
                         winners.mutable_data_ptr<std::uint8_t>());
              });
  if (auto* node = Attach<MaxPoolBackward>(result, {&x}, geometry))
    node->Save(winners);
  return result;
}
const Replacement<at::_ops::max_pool2d, MaxPool> kMaxPool;

}  // namespace
}  // namespace sconce::internal::kernels
