#include "sconce/modules/kernels/image/batch_norm_rows.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/modules/kernels/vector_math.h"

namespace sconce::internal::kernels {
namespace {

// Rows are summed in groups, which stay in the first-level cache.
constexpr std::int64_t kGroup = 8;

int TasksOf(const ChannelRows& all) {
  return TasksFor(all.rows, RowsPerThread(all.channels));
}

// Calls `use` with the activation as a constant.
template <typename Use>
void WithActivation(Activation activation, const Use& use) {
  if (activation == Activation::kRelu) {
    use(std::integral_constant<Activation, Activation::kRelu>());
  } else if (activation == Activation::kSilu) {
    use(std::integral_constant<Activation, Activation::kSilu>());
  } else {
    use(std::integral_constant<Activation, Activation::kNone>());
  }
}

// Writes each channel's mean, and after those its sum of squared deviations.
// Groups merge by Chan's formula, which loses nothing to a large mean.
void AddMoments(const float* x, Range rows, std::int64_t channels,
                float* moments) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t count = std::min(kGroup, rows.end - first);
      const float before = first - rows.begin;
      const float share = count / (before + count);
      const float inverse = 1 / static_cast<float>(count);
      const float* const group = x + first * channels;
      ForEachVector<V>(channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
        V mean = 0.0f;
        for (std::int64_t i = 0; i < count; ++i) {
          __builtin_prefetch(group + (i + kGroup) * channels + j);
          mean += part.Load(group + i * channels + j);
        }
        mean *= inverse;
        V squares = 0.0f;
        for (std::int64_t i = 0; i < count; ++i) {
          const V deviation = part.Load(group + i * channels + j) - mean;
          squares += deviation * deviation;
        }
        const V former = part.Load(moments + j);
        const V shift = mean - former;
        part.Store(moments + j, former + share * shift);
        part.Store(moments + channels + j,
                   part.Load(moments + channels + j) + squares +
                       shift * (before * share) * shift);
      });
    }
  });
}

// Calls `body(place, channel, part, the line's values)` for every vector.
template <typename Body>
void ForEachOnLine(const ChannelRows& all, Line line, const Body& body) {
  ParallelFor(
      all.rows, RowsPerThread(all.channels),
      [&](std::int64_t begin, std::int64_t end) {
        Vectorized([=]<typename V>() SCONCE_INLINE {
          for (std::int64_t i = begin; i < end; ++i) {
            ForEachVector<V>(
                all.channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
                  const std::int64_t place = i * all.channels + j;
                  body(place, j, part,
                       (part.Load(all.x + place) - part.Load(line.means + j)) *
                               part.Load(line.slopes + j) +
                           part.Load(line.shifts + j));
                });
          }
        });
      });
}

// Like ATen's, ReLU passes the gradient where `z` is NaN.
template <Activation kActivation, typename V>
SCONCE_INLINE inline V Through(V gradient, V z) {
  if constexpr (kActivation == Activation::kRelu) {
    return z <= 0.0f ? V(0.0f) : gradient;
  } else {
    const Point<V> share = SigmoidAt(z);
    return gradient * (z * share.slope + share.value);
  }
}

// Adds each channel's sum, and after those each dot.
template <Activation kActivation>
void AddGradient(const ChannelRows& all, Range rows, const float* gradient,
                 Line line, const float* result, float* inner, float* sums) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    const std::int64_t channels = all.channels;
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t end = std::min(first + kGroup, rows.end);
      ForEachVector<V>(channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
        const V mean = part.Load(line.means + j);
        const V slope = part.Load(line.slopes + j);
        const V shift = part.Load(line.shifts + j);
        V sum = 0.0f;
        V dot = 0.0f;
        for (std::int64_t at = first * channels + j; at < end * channels;
             at += channels) {
          __builtin_prefetch(gradient + at + kGroup * channels);
          __builtin_prefetch(all.x + at + kGroup * channels);
          const V deviation = part.Load(all.x + at) - mean;
          V value = part.Load(gradient + at);
          if constexpr (kActivation != Activation::kNone) {
            if (result != nullptr)
              __builtin_prefetch(result + at + kGroup * channels);
            value = Through<kActivation>(
                value, result != nullptr ? part.Load(result + at)
                                         : deviation * slope + shift);
            part.Store(inner + at, value);
          }
          sum += value;
          dot += value * deviation;
        }
        part.Store(sums + j, part.Load(sums + j) + sum);
        part.Store(sums + channels + j, part.Load(sums + channels + j) + dot);
      });
    }
  });
}

}  // namespace

std::vector<Moments> ChannelRows::FindMoments() const {
  const int tasks = TasksOf(*this);
  std::vector<std::vector<float>> parts(tasks);
  RunTasks(tasks, [&](int task) {
    parts[task].resize(2 * channels);
    AddMoments(x, ShareOf(rows, task, tasks), channels, parts[task].data());
  });
  std::vector<Moments> all(channels);
  for (int task = 0; task < tasks; ++task) {
    const Range own = ShareOf(rows, task, tasks);
    const double share = static_cast<double>(own.size()) / own.end;
    for (std::int64_t j = 0; j < channels; ++j) {
      const double shift = parts[task][j] - all[j].mean;
      all[j].mean += share * shift;
      all[j].squares +=
          parts[task][channels + j] + shift * shift * own.begin * share;
    }
  }
  return all;
}

void ChannelRows::Normalize(Line line, const float* addend,
                            Activation activation, float* result) const {
  WithActivation(activation, [&]<typename Kind>(Kind) {
    ForEachOnLine(*this, line,
                  [=]<typename V>(std::int64_t place, std::int64_t /*channel*/,
                                  auto part, V z) SCONCE_INLINE {
                    if (addend != nullptr) z += part.Load(addend + place);
                    if constexpr (Kind::value == Activation::kRelu)
                      z = Max(V(0.0f), z);
                    if constexpr (Kind::value == Activation::kSilu)
                      z *= SigmoidAt(z).value;
                    part.Store(result + place, z);
                  });
  });
}

std::vector<GradientSums> ChannelRows::SumGradient(const float* gradient,
                                                   Line line,
                                                   Activation activation,
                                                   const float* result,
                                                   float* inner) const {
  const int tasks = TasksOf(*this);
  std::vector<std::vector<float>> parts(tasks);
  RunTasks(tasks, [&](int task) {
    parts[task].resize(2 * channels);
    WithActivation(activation, [&]<typename Kind>(Kind) {
      AddGradient<Kind::value>(*this, ShareOf(rows, task, tasks), gradient,
                               line, result, inner, parts[task].data());
    });
  });
  std::vector<GradientSums> all(channels);
  for (const std::vector<float>& part : parts) {
    for (std::int64_t j = 0; j < channels; ++j) {
      all[j].sum += part[j];
      all[j].dot += part[channels + j];
    }
  }
  return all;
}

void ChannelRows::InputGradient(Line line, const float* gradient,
                                const float* gains, float* result) const {
  ForEachOnLine(*this, line,
                [=](std::int64_t place, std::int64_t channel, auto part, auto z)
                    SCONCE_INLINE {
                      part.Store(result + place,
                                 z + part.Load(gradient + place) *
                                         part.Load(gains + channel));
                    });
}

}  // namespace sconce::internal::kernels
