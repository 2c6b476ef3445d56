#include "sconce/modules/kernels/norm_rows.h"

#include <algorithm>

#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// Short rows are taken in groups, so that their sums and roots overlap.
constexpr std::int64_t kGroup = 4;

// Writes each row's mean and inverse deviation to `moments`.
template <typename V>
SCONCE_INLINE inline void Measure(const NormOperands& in, Range rows,
                                  float* moments) {
  const std::int64_t width = in.width;
  const float share = 1 / static_cast<float>(width);
  for (std::int64_t i = rows.begin; i < rows.end; ++i) {
    V sum = 0.0f;
    ForEachVector<V>(in.centred ? width : 0,
                     [&](std::int64_t j, auto part) SCONCE_INLINE {
                       sum += part.Load(in.x + i * width + j);
                     });
    moments[2 * i] = SumOfLanes(sum) * share;
  }
  for (std::int64_t i = rows.begin; i < rows.end; ++i) {
    const float mean = moments[2 * i];
    V squares = 0.0f;
    ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
      const V distance = part.Load(in.x + i * width + j, mean) - mean;
      squares += distance * distance;
    });
    moments[2 * i + 1] =
        1 / __builtin_elementwise_sqrt(SumOfLanes(squares) * share +
                                       static_cast<float>(in.epsilon));
  }
}

void NormalizeRows(const NormOperands& in, const float* bias, Range rows,
                   float* moments, float* result) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    const std::int64_t width = in.width;
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t end = std::min(first + kGroup, rows.end);
      Measure<V>(in, {first, end}, moments);
      for (std::int64_t i = first; i < end; ++i) {
        const float mean = moments[2 * i];
        const float scale = moments[2 * i + 1];
        ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
          V y = (part.Load(in.x + i * width + j) - mean) * scale;
          if (in.weight != nullptr) y *= part.Load(in.weight + j);
          if (bias != nullptr) y += part.Load(bias + j);
          __builtin_prefetch(result + (i + 2 * kGroup) * width + j);
          part.Store(result + i * width + j, y);
        });
      }
    }
  });
}

// Adds the weight's gradient to `sums`.
void DifferentiateRows(const NormOperands& in, const float* moments,
                       const float* gradient, Range rows,
                       const NormGradients& out, float* sums) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    const std::int64_t width = in.width;
    const float share = 1 / static_cast<float>(width);
    for (std::int64_t i = rows.begin; i < rows.end; ++i) {
      const std::int64_t row = i * width;
      const float mean = moments[2 * i];
      const float scale = moments[2 * i + 1];
      V plain = 0.0f;
      V aligned = 0.0f;
      ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
        __builtin_prefetch(in.x + row + kGroup * width + j);
        const V normal = (part.Load(in.x + row + j, mean) - mean) * scale;
        V incoming = part.Load(gradient + row + j);
        if (in.weight != nullptr) {
          part.Store(sums + j, incoming * normal + part.Load(sums + j));
          incoming *= part.Load(in.weight + j);
        }
        plain += incoming;
        aligned += incoming * normal;
      });
      const float shift = in.centred ? SumOfLanes(plain) * share : 0;
      const float slope = SumOfLanes(aligned) * share * scale;
      ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
        V incoming = part.Load(gradient + row + j);
        if (in.weight != nullptr) incoming *= part.Load(in.weight + j);
        V outgoing =
            (incoming - shift - (part.Load(in.x + row + j) - mean) * slope) *
            scale;
        if (out.residual != nullptr) {
          __builtin_prefetch(out.residual + row + kGroup * width + j);
          outgoing += part.Load(out.residual + row + j);
        }
        part.Store(out.x + row + j, outgoing);
      });
    }
  });
}

}  // namespace

void Normalize(const NormOperands& in, const float* bias, float* moments,
               float* result) {
  ParallelFor(in.rows, RowsPerThread(in.width),
              [&](std::int64_t begin, std::int64_t end) {
                NormalizeRows(in, bias, {begin, end}, moments, result);
              });
}

void DifferentiateNorm(const NormOperands& in, const float* moments,
                       const float* gradient, const NormGradients& out) {
  if (out.bias != nullptr) SumColumns(gradient, in.rows, in.width, out.bias);
  const int tasks = TasksFor(in.rows, RowsPerThread(in.width));
  thread_local Scratch scratch;
  float* const sums = scratch.Floats(tasks * in.width);
  RunTasks(tasks, [&](int task) {
    // Neighbouring tasks' sums would fight over cache lines.
    thread_local Scratch own_scratch;
    float* const own = own_scratch.Floats(in.width);
    std::fill_n(own, in.width, 0.0f);
    DifferentiateRows(in, moments, gradient, ShareOf(in.rows, task, tasks), out,
                      own);
    std::copy_n(own, in.width, sums + task * in.width);
  });
  if (out.weight != nullptr) SumColumns(sums, tasks, in.width, out.weight);
}

}  // namespace sconce::internal::kernels
