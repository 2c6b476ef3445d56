// Batch norm in training, for channels-last images and for [rows, channels].
// Each direction reads its operands twice: for the sums, and for the result.

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/kernels/image/tensors.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// Rows are summed in groups, which stay in the first-level cache.
constexpr std::int64_t kGroup = 16;

// The tensor as a matrix with a column for each channel, and its tasks.
struct Shape {
  explicit Shape(const at::Tensor& x)
      : channels(x.size(1)),
        rows(x.numel() / channels),
        tasks(TasksFor(rows, RowsPerThread(channels))) {}

  Range Share(int task) const { return ShareOf(rows, task, tasks); }

  std::int64_t channels;
  std::int64_t rows;
  int tasks;
};

at::Tensor AsRows(const at::Tensor& x) {
  return x.dim() == 4 ? DenseImages(x) : Dense(x);
}

at::Tensor NewLike(const at::Tensor& x) {
  return x.dim() == 4 ? NewImages(x.sizes()) : NewFloats(x.sizes());
}

// Writes each channel's mean, and after those its sum of squared deviations.
// Groups merge by Chan's formula, which loses nothing to a large mean.
void FindMoments(const float* x, Range rows, std::int64_t channels,
                 float* moments) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t count = std::min(kGroup, rows.end - first);
      const float before = first - rows.begin;
      const float share = count / (before + count);
      const float* const group = x + first * channels;
      ForEachVector<V>(channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
        V mean = 0.0f;
        for (std::int64_t i = 0; i < count; ++i)
          mean += part.Load(group + i * channels + j);
        mean /= static_cast<float>(count);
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

// Adds each channel's sum of the gradient, and after those that of the gradient
// times the deviation.
void SumGradient(const float* gradient, const float* x, const float* means,
                 Range rows, std::int64_t channels, float* sums) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t end = std::min(first + kGroup, rows.end);
      ForEachVector<V>(channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
        const V mean = part.Load(means + j);
        V sum = 0.0f;
        V dot = 0.0f;
        for (std::int64_t i = first; i < end; ++i) {
          const V value = part.Load(gradient + i * channels + j);
          sum += value;
          dot += value * (part.Load(x + i * channels + j) - mean);
        }
        part.Store(sums + j, part.Load(sums + j) + sum);
        part.Store(sums + channels + j, part.Load(sums + channels + j) + dot);
      });
    }
  });
}

// (x - mean) * slope + shift + gradient * gain, with those four by channel.
struct Combination {
  explicit Combination(std::int64_t channels)
      : slopes(channels), shifts(channels), gains(channels) {}

  // `gradient` may be null.
  void Apply(const Shape& shape, const float* x, const float* means,
             const float* gradient, float* result) const {
    RunTasks(shape.tasks, [&](int task) {
      Vectorized([=, rows = shape.Share(task), channels = shape.channels,
                  slope = slopes.data(), shift = shifts.data(),
                  gain = gains.data()]<typename V>() SCONCE_INLINE {
        for (std::int64_t i = rows.begin; i < rows.end; ++i) {
          ForEachVector<V>(
              channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
                const std::int64_t place = i * channels + j;
                V value = (part.Load(x + place) - part.Load(means + j)) *
                              part.Load(slope + j) +
                          part.Load(shift + j);
                if (gradient != nullptr)
                  value += part.Load(gradient + place) * part.Load(gain + j);
                part.Store(result + place, value);
              });
        }
      });
    });
  }

  std::vector<float> slopes;
  std::vector<float> shifts;
  std::vector<float> gains;
};

class BatchNormBackward : public KernelNode {
 public:
  // The inputs, and what is saved: the means, then the inverse deviations.
  enum : std::uint8_t { kInput = 0, kWeight = 1, kBias = 2, kStatistics = 2 };

  explicit BatchNormBackward(double eps) : eps_(eps) {}

  std::string name() const override { return "sconce::BatchNormBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient = AsRows(given);
    const at::Tensor x = AsRows(Saved(kInput));
    const at::Tensor weight = Saved(kWeight);
    const at::Tensor statistics = Saved(kStatistics);
    const float* const means = Read(statistics);
    const Shape shape(x);
    const std::int64_t channels = shape.channels;
    std::vector<float> sums(shape.tasks * 2 * channels);
    RunTasks(shape.tasks, [&](int task) {
      std::vector<float> own(2 * channels);
      SumGradient(Read(gradient), Read(x), means, shape.Share(task), channels,
                  own.data());
      std::ranges::copy(own, sums.begin() + task * 2 * channels);
    });
    Tensors gradients = {{}, NewFloats({channels}), NewFloats({channels})};
    float* const of_weight = Write(gradients[kWeight]);
    float* const of_bias = Write(gradients[kBias]);
    const float* const weights = Read(weight);
    Combination combination(channels);
    for (std::int64_t j = 0; j < channels; ++j) {
      double sum = 0;
      double dot = 0;
      for (int task = 0; task < shape.tasks; ++task) {
        sum += sums[task * 2 * channels + j];
        dot += sums[(task * 2 + 1) * channels + j];
      }
      const double inverse = means[channels + j];
      const double gain = weights == nullptr ? inverse : inverse * weights[j];
      of_weight[j] = dot * inverse;
      of_bias[j] = sum;
      combination.gains[j] = gain;
      combination.slopes[j] = -gain * dot * inverse * inverse / shape.rows;
      combination.shifts[j] = -gain * sum / shape.rows;
    }
    if (Wants(kInput)) {
      gradients[kInput] = NewLike(x);
      combination.Apply(shape, Read(x), means, Read(gradient),
                        Write(gradients[kInput]));
    }
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    const at::Tensor statistics = Saved(kStatistics);
    auto [input, weight, bias] = at::native_batch_norm_backward(
        gradient, Saved(kInput), Saved(kWeight), {}, {}, statistics[0],
        statistics[1],
        /*train=*/true, eps_, {Wants(kInput), Wants(kWeight), Wants(kBias)});
    return {input, weight, bias};
  }

  double eps_;
};

struct Moments {
  double mean = 0;
  // Of the deviations.
  double squares = 0;
};

std::vector<Moments> MomentsOf(const float* x, const Shape& shape) {
  const std::int64_t channels = shape.channels;
  std::vector<std::vector<float>> parts(shape.tasks);
  RunTasks(shape.tasks, [&](int task) {
    parts[task].resize(2 * channels);
    FindMoments(x, shape.Share(task), channels, parts[task].data());
  });
  std::vector<Moments> all(channels);
  for (int task = 0; task < shape.tasks; ++task) {
    const Range rows = shape.Share(task);
    const double share = static_cast<double>(rows.size()) / rows.end;
    for (std::int64_t j = 0; j < channels; ++j) {
      const double shift = parts[task][j] - all[j].mean;
      all[j].mean += share * shift;
      all[j].squares +=
          parts[task][channels + j] + shift * shift * rows.begin * share;
    }
  }
  return all;
}

bool Takes(const at::Tensor& x,
           std::initializer_list<const at::Tensor*> by_channel) {
  // Fewer channels would leave most of a vector idle.
  constexpr std::int64_t kFewestChannels = 4;
  return IsPlain(x) && (x.dim() == 2 || WantsChannelsLast(x)) &&
         x.size(1) >= kFewestChannels && x.numel() > x.size(1) &&
         std::ranges::all_of(by_channel, [&](const at::Tensor* tensor) {
           return !tensor->defined() ||
                  (IsPlain(*tensor) && tensor->dim() == 1 &&
                   tensor->size(0) == x.size(1) && tensor->is_contiguous());
         });
}

std::optional<at::Tensor> BatchNorm(
    const at::Tensor& x, const std::optional<at::Tensor>& maybe_weight,
    const std::optional<at::Tensor>& maybe_bias,
    const std::optional<at::Tensor>& maybe_means,
    const std::optional<at::Tensor>& maybe_variances, bool training,
    double momentum, double eps, bool /*cudnn*/) {
  const at::Tensor weight = maybe_weight.value_or(at::Tensor());
  const at::Tensor bias = maybe_bias.value_or(at::Tensor());
  const at::Tensor means = maybe_means.value_or(at::Tensor());
  const at::Tensor variances = maybe_variances.value_or(at::Tensor());
  if (!training || !(eps > 0) ||
      !Takes(x, {&weight, &bias, &means, &variances}) ||
      means.defined() != variances.defined() ||
      NeedsGradient({&means, &variances})) {
    return std::nullopt;
  }
  const at::Tensor input = AsRows(x);
  const Shape shape(x);
  const std::vector<Moments> moments = MomentsOf(Read(input), shape);
  const at::Tensor statistics = NewFloats({2, shape.channels});
  float* const kept = Write(statistics);
  float* const running_mean = Write(means);
  float* const running_variance = Write(variances);
  const float* const weights = Read(weight);
  Combination combination(shape.channels);
  if (bias.defined())
    std::copy_n(Read(bias), shape.channels, combination.shifts.begin());
  for (std::int64_t j = 0; j < shape.channels; ++j) {
    const auto [mean, squares] = moments[j];
    const double inverse = 1 / std::sqrt(squares / shape.rows + eps);
    kept[j] = mean;
    kept[shape.channels + j] = inverse;
    combination.slopes[j] = weights == nullptr ? inverse : inverse * weights[j];
    if (running_mean == nullptr) continue;
    running_mean[j] = momentum * mean + (1 - momentum) * running_mean[j];
    running_variance[j] = momentum * squares / (shape.rows - 1) +
                          (1 - momentum) * running_variance[j];
  }
  at::Tensor result = NewLike(x);
  combination.Apply(shape, Read(input), kept, nullptr, Write(result));
  if (auto* node =
          Attach<BatchNormBackward>(result, {&x, &weight, &bias}, eps)) {
    node->Save(x);
    node->Save(weight);
    node->Save(statistics);
  }
  return result;
}

at::Tensor Intercept(c10::DispatchKeySet keys, const at::Tensor& x,
                     const std::optional<at::Tensor>& weight,
                     const std::optional<at::Tensor>& bias,
                     const std::optional<at::Tensor>& means,
                     const std::optional<at::Tensor>& variances, bool training,
                     double momentum, double eps, bool cudnn) {
  const BatchNormOverride* const other = BatchNormOverride::current();
  if (other != nullptr && training && x.dim() >= 2) {
    const at::Tensor none;
    return other->Train(x, weight.value_or(none), bias.value_or(none),
                        means.value_or(none), variances.value_or(none),
                        momentum, eps);
  }
  return Replacement<at::_ops::batch_norm, BatchNorm>::Call(
      keys, x, weight, bias, means, variances, training, momentum, eps, cudnn);
}

[[maybe_unused]] const torch::Library kLibrary = [] {
  torch::Library library(torch::Library::IMPL, "aten", kInterceptKey, __FILE__,
                         __LINE__);
  library.impl("batch_norm", TORCH_FN(Intercept));
  return library;
}();

}  // namespace
}  // namespace sconce::internal::kernels
