#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// Along one axis, it has the offsets of a source's pixel and of its weights.
struct Tap {
  std::int64_t source;
  std::int64_t weight;
};

// Returns, for each target along `axis`, the taps that reach a source.
std::vector<std::vector<Tap>> TapsOf(const Axis& axis, bool backward,
                                     std::int64_t source_stride,
                                     std::int64_t weight_stride) {
  std::vector<std::vector<Tap>> taps(backward ? axis.size : axis.outputs());
  for (std::int64_t output = 0; output < axis.outputs(); ++output) {
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
      const std::int64_t input = axis.Start(output) + tap;
      if (input < 0 || input >= axis.size) continue;
      taps[backward ? input : output].push_back(
          {(backward ? output : input) * source_stride, tap * weight_stride});
    }
  }
  return taps;
}

// Covers the channels with `body(first, a count of vectors, part)`. Several
// sums at once keep the arithmetic units busy.
template <typename V, int kVectors = 6, typename Body>
SCONCE_INLINE inline void ForEachBlock(std::int64_t channels, const Body& body,
                                       std::int64_t j = 0) {
  for (constexpr int kWidth = kVectors * kLanes<V>; j + kWidth <= channels;
       j += kWidth)
    body(j, std::integral_constant<int, kVectors>(), Whole<V>());
  if constexpr (kVectors > 1) {
    ForEachBlock<V, kVectors * 2 / 3>(channels, body, j);
  } else if (j < channels) {
    body(j, std::integral_constant<int, 1>(),
         First<V>{static_cast<int>(channels - j)});
  }
}

int TasksOf(const Geometry& geometry) {
  return TasksFor(geometry.multiplications() / geometry.inputs,
                  kConvolutionPerThread / 8);
}

template <typename V, int kVectors, typename Part>
SCONCE_INLINE inline void SumTaps(std::span<const Tap> downs,
                                  std::span<const Tap> acrosses,
                                  const float* image, const float* weights,
                                  const float* bias, float* pixel, Part part) {
  constexpr std::int64_t kWidth = kLanes<V>;
  V sums[kVectors];
#pragma unroll
  for (int i = 0; i < kVectors; ++i)
    sums[i] = bias == nullptr ? V(0.0f) : part.Load(bias + i * kWidth);
  for (const Tap down : downs) {
    for (const Tap across : acrosses) {
      const float* const from = image + down.source + across.source;
      const float* const factors = weights + down.weight + across.weight;
#pragma unroll
      for (int i = 0; i < kVectors; ++i)
        sums[i] +=
            part.Load(from + i * kWidth) * part.Load(factors + i * kWidth);
    }
  }
#pragma unroll
  for (int i = 0; i < kVectors; ++i) part.Store(pixel + i * kWidth, sums[i]);
}

struct Pass {
  Pass(const Geometry& geometry, const float* weight, bool backward)
      : channels(geometry.inputs),
        source_line(
            (backward ? geometry.columns.outputs() : geometry.columns.size) *
            channels),
        source_image((backward ? geometry.rows.outputs() : geometry.rows.size) *
                     source_line),
        rows(TapsOf(geometry.rows, backward, source_line,
                    geometry.columns.kernel * channels)),
        columns(TapsOf(geometry.columns, backward, channels, channels)),
        weights(geometry.depth()) {
    const std::int64_t taps = geometry.depth() / channels;
    CopyMatrix({weight, 1, taps}, taps, channels, weights.data(), channels);
  }

  void Run(const Geometry& geometry, const float* source, const float* bias,
           float* target) const {
    const auto height = std::ssize(rows);
    ShareOut(geometry.images * height, TasksOf(geometry), [&](Range lines) {
      for (std::int64_t line = lines.begin; line < lines.end; ++line) {
        RunLine(rows[line % height], source + line / height * source_image,
                bias, target + line * std::ssize(columns) * channels);
      }
    });
  }

  void RunLine(const std::vector<Tap>& downs, const float* image,
               const float* bias, float* line) const {
    Vectorized([=, this, downs = std::span(downs),
                by_tap = weights.data()]<typename V>() SCONCE_INLINE {
      // Whole pixels are read in order, unless their window and weights exceed
      // the first-level cache. Then a block's stay there for a line.
      constexpr std::int64_t kMostWeights = 8192;
      const std::int64_t run =
          std::ssize(weights) > kMostWeights ? std::ssize(columns) : 1;
      for (std::int64_t first = 0; first < std::ssize(columns); first += run) {
        const std::int64_t end = std::min(first + run, std::ssize(columns));
        ForEachBlock<V>(channels, [&]<typename Count>(std::int64_t j, Count,
                                                      auto part) SCONCE_INLINE {
          for (std::int64_t pixel = first; pixel < end; ++pixel) {
            SumTaps<V, Count::value>(downs, columns[pixel], image + j,
                                     by_tap + j,
                                     bias == nullptr ? nullptr : bias + j,
                                     line + pixel * channels + j, part);
          }
        });
      }
    });
  }

  std::int64_t channels;
  std::int64_t source_line;
  std::int64_t source_image;
  std::vector<std::vector<Tap>> rows;
  std::vector<std::vector<Tap>> columns;
  // They have a row for each tap.
  std::vector<float> weights;
};

// Adds the products of a line of the gradient and one of the input to the sums
// of one row of the kernel.
void AddLine(const Geometry& geometry, std::span<const Range> pixels,
             const float* gradient, const float* input, float* totals) {
  Vectorized([=, axis = geometry.columns,
              channels = geometry.inputs]<typename V>() SCONCE_INLINE {
    constexpr std::int64_t kWidth = kLanes<V>;
    ForEachBlock<V>(channels, [&]<typename Count>(std::int64_t j, Count,
                                                  auto part) SCONCE_INLINE {
      for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
        V sums[Count::value] = {};
        for (std::int64_t pixel = pixels[tap].begin; pixel < pixels[tap].end;
             ++pixel) {
          const float* const left = gradient + pixel * channels + j;
          const float* const right =
              input + (axis.Start(pixel) + tap) * channels + j;
#pragma unroll
          for (int i = 0; i < Count::value; ++i)
            sums[i] +=
                part.Load(left + i * kWidth) * part.Load(right + i * kWidth);
        }
#pragma unroll
        for (int i = 0; i < Count::value; ++i) {
          float* const total = totals + tap * channels + j + i * kWidth;
          part.Store(total, part.Load(total) + sums[i]);
        }
      }
    });
  });
}

// Returns the outputs whose window has each tap within the image.
std::vector<Range> OutputsByTap(const Axis& axis) {
  std::vector<Range> outputs(axis.kernel);
  for (std::int64_t tap = 0; tap < axis.kernel; ++tap) {
    outputs[tap] = {
        PartsOf(std::max<std::int64_t>(axis.padding - tap, 0), axis.stride),
        std::min(axis.outputs(),
                 PartsOf(axis.size + axis.padding - tap, axis.stride))};
  }
  return outputs;
}

void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result) {
  Pass(geometry, weight, /*backward=*/false).Run(geometry, input, bias, result);
}

void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result) {
  Pass(geometry, weight, /*backward=*/true)
      .Run(geometry, gradient, nullptr, result);
}

void WeightGradient(const Geometry& geometry, const float* gradient,
                    const float* input, float* result) {
  const std::int64_t channels = geometry.inputs;
  const std::int64_t size = geometry.depth();
  const std::int64_t height = geometry.rows.outputs();
  const std::int64_t input_line = geometry.columns.size * channels;
  const auto rows =
      TapsOf(geometry.rows, /*backward=*/false, input_line, geometry.run());
  const std::vector<Range> pixels = OutputsByTap(geometry.columns);
  const int tasks = TasksOf(geometry);
  // It has each task's sums, and then their total.
  std::vector<float> sums((tasks + 1) * size);
  RunTasks(tasks, [&](int task) {
    const Range lines = ShareOf(geometry.images * height, task, tasks);
    for (std::int64_t line = lines.begin; line < lines.end; ++line) {
      for (const Tap down : rows[line % height]) {
        AddLine(geometry, pixels,
                gradient + line * geometry.columns.outputs() * channels,
                input + line / height * geometry.rows.size * input_line +
                    down.source,
                &sums[task * size + down.weight]);
      }
    }
  });
  float* const total = &sums[tasks * size];
  SumColumns(sums.data(), tasks, size, total);
  CopyMatrix({total, 1, channels}, channels, size / channels, result,
             size / channels);
}

}  // namespace

const Method kDepthwise = {Convolve, InputGradient, WeightGradient};

}  // namespace sconce::internal::kernels
