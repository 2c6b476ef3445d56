#include <algorithm>
#include <cstdint>
#include <cstring>

#include "sconce/modules/kernels/image/padded_images.h"
#include "sconce/modules/kernels/image/pooled.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

constexpr int kPanelVectors = 2;

// One panel's channels of some pooling windows.
struct Strip {
  const PaddedImages* layout = nullptr;
  const float* padded = nullptr;
  std::int64_t windows = 0;
  // The weights, and then a row of biases.
  const float* panel = nullptr;
  float* result = nullptr;
  std::uint8_t* corners = nullptr;
  // From window to window, in both.
  std::int64_t stride = 0;
};

// As in ATen, the first of equal values wins, and the last NaN.
template <typename V>
SCONCE_INLINE inline void Pool(const V (&values)[4], float* result,
                               std::uint8_t* corners) {
  V best = values[0];
  Ints<V> corner = 0;
#pragma unroll
  for (int i = 1; i < 4; ++i) {
    const Ints<V> wins =
        (values[i] > best) | (values[i] != values[i]);  // NOLINT: it is NaN.
    best = wins ? values[i] : best;
    corner = wins ? Ints<V>(i) : corner;
  }
  const Ints<V> is_cut = best <= 0.0f;
  Store(result, is_cut ? V(0.0f) : best);
  const auto bytes = __builtin_convertvector(
      is_cut ? Ints<V>(kNoCorner) : corner, Vector<std::uint8_t, kLanes<V>>);
  std::memcpy(corners, &bytes, sizeof(bytes));
}

template <typename V>
SCONCE_INLINE inline void ComputeStrip(const Strip strip) {
  constexpr int kWindows = kLanes<V> == 16 ? 2 : 1;
  constexpr std::int64_t kWidth = kLanes<V>;
  const auto corners = strip.layout->corners;
  const std::int32_t* const origins = strip.layout->windows.data();
  const std::int32_t* const taps = strip.layout->taps.data();
  const std::int64_t depth = std::ssize(strip.layout->taps);
  const float* const bias = strip.panel + depth * kPanelVectors * kWidth;
  for (std::int64_t first = 0; first < strip.windows; first += kWindows) {
    // A spare window repeats the last.
    const auto window = [&](int i) {
      return std::min(first + i, strip.windows - 1);
    };
    V sums[4 * kWindows][kPanelVectors];
    const float* sources[4 * kWindows];
#pragma unroll
    for (int i = 0; i < 4 * kWindows; ++i) {
      sources[i] = strip.padded + origins[window(i / 4)] + corners[i % 4];
#pragma unroll
      for (int j = 0; j < kPanelVectors; ++j)
        sums[i][j] = Load<V>(bias + j * kWidth);
    }
    AddProducts(sums, sources, taps, strip.panel, {0, depth});
#pragma unroll
    for (int i = 0; i < 4 * kWindows; i += 4) {
#pragma unroll
      for (int j = 0; j < kPanelVectors; ++j) {
        const std::int64_t place = window(i / 4) * strip.stride + j * kWidth;
        Pool<V>({sums[i][j], sums[i + 1][j], sums[i + 2][j], sums[i + 3][j]},
                strip.result + place, strip.corners + place);
      }
    }
  }
}

const float* PackPanels(const Geometry& geometry, const PooledForward& operands,
                        std::int64_t width) {
  thread_local Scratch scratch;
  const std::int64_t depth = geometry.depth();
  const std::int64_t size = CornersPerWindow(geometry) * (depth + 1);
  float* const panels = scratch.Floats(size);
  std::fill_n(panels, size, 0.0f);
  for (std::int64_t first = 0; first < geometry.outputs; first += width) {
    const std::int64_t count = std::min(width, geometry.outputs - first);
    float* const panel = panels + first * (depth + 1);
    CopyMatrix({operands.weight + first * depth, 1, depth}, depth, count, panel,
               width);
    if (operands.bias != nullptr)
      std::copy_n(operands.bias + first, count, panel + depth * width);
  }
  return panels;
}

void ComputeImages(const PaddedImages& layout, const PooledForward& operands,
                   Range share) {
  thread_local Scratch input_scratch;
  thread_local Scratch result_scratch;
  const Geometry& geometry = layout.geometry;
  const std::int64_t width = kPanelVectors * WholeVectors(1);
  const std::int64_t windows = WindowsPerImage(geometry);
  const std::int64_t stride = CornersPerWindow(geometry);
  const std::int64_t channels = geometry.outputs;
  const float* const panels = PackPanels(geometry, operands, width);
  float* const padded = layout.Zeros(input_scratch);
  const bool is_direct = operands.result.channels_last && channels == stride;
  float* const spare = result_scratch.Floats(layout.count * windows * stride);
  for (std::int64_t first = share.begin; first < share.end;
       first += layout.count) {
    const Range images = {first, std::min(first + layout.count, share.end)};
    float* const pooled =
        is_direct ? operands.result.data + first * windows * stride : spare;
    layout.Fill(operands.input, images, padded);
    for (std::int64_t j = 0; j < channels; j += width) {
      const Strip strip = {
          .layout = &layout,
          .padded = padded,
          .windows = images.size() * windows,
          .panel = panels + j * (geometry.depth() + 1),
          .result = pooled + j,
          .corners = operands.corners + first * windows * stride + j,
          .stride = stride};
      Vectorized([&strip]<typename V>()
                     SCONCE_INLINE { ComputeStrip<V>(strip); });
    }
    if (is_direct) continue;
    for (std::int64_t i = first * windows;
         channels < stride && i < images.end * windows; ++i)
      std::fill_n(operands.corners + i * stride + channels, stride - channels,
                  kNoCorner);
    for (std::int64_t i = 0; i < images.size(); ++i) {
      const Matrix from = {pooled + i * windows * stride, stride};
      float* const to = operands.result.data + (first + i) * windows * channels;
      if (operands.result.channels_last) {
        CopyMatrix(from, windows, channels, to, channels);
      } else {
        CopyMatrix(from.Transposed(), channels, windows, to, windows);
      }
    }
  }
}

}  // namespace

void ConvolveAndPool(const Geometry& geometry, const PooledForward& operands) {
  const PaddedImages layout(geometry);
  const int tasks = PooledTasks(geometry);
  RunTasks(tasks, [&](int task) {
    ComputeImages(layout, operands, ShareOf(geometry.images, task, tasks));
  });
}

}  // namespace sconce::internal::kernels
