// Batch norm in training, for channels-last images and for [rows, channels].
// Each direction reads its operands twice: for the sums, and for the result.

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/kernels/epilogue.h"
#include "sconce/modules/kernels/image/batch_norm_rows.h"
#include "sconce/modules/kernels/image/tensors.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

at::Tensor AsRows(const at::Tensor& x) {
  return !x.defined() || x.dim() == 4 ? DenseImages(x) : Dense(x);
}

at::Tensor NewLike(const at::Tensor& x) {
  return x.dim() == 4 ? NewImages(x.sizes()) : NewFloats(x.sizes());
}

ChannelRows RowsOf(const at::Tensor& dense) {
  return {Read(dense), dense.numel() / dense.size(1), dense.size(1)};
}

// The rows of the statistics that are saved.
enum : std::uint8_t {
  kMeans,
  kInverseDeviations,
  kSlopes,
  kShifts,
  kStatisticsRows
};

Line LineOf(const at::Tensor& statistics) {
  const auto row = [&](int i) {
    return Read(statistics) + i * statistics.size(1);
  };
  return {row(kMeans), row(kSlopes), row(kShifts)};
}

class BatchNormBackward : public KernelNode {
 public:
  // The inputs, and what is saved. The bias is saved only for SiLU, and the
  // result only for ReLU with a residual.
  enum : std::uint8_t {
    kInput = 0,
    kWeight = 1,
    kBias = 2,
    kResidual = 3,
    kStatistics = 3,
    kResult = 4
  };

  BatchNormBackward(double eps, Activation activation)
      : eps_(eps), activation_(activation) {}
  std::string name() const override { return "sconce::BatchNormBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor x = AsRows(Saved(kInput));
    const at::Tensor statistics = Saved(kStatistics);
    const ChannelRows all = RowsOf(x);
    const Line line = LineOf(statistics);
    const bool is_dense = given.strides() == x.strides();
    // It ends as the input's gradient, unless the residual takes it before.
    const at::Tensor room =
        is_dense ? RoomLike(given) : NewLike(x).copy_(given);
    const at::Tensor& outer = is_dense ? given : room;
    const at::Tensor& inner = activation_ == Activation::kNone ? outer : room;
    const std::vector<GradientSums> sums =
        all.SumGradient(Read(outer), line, activation_,
                        Read(AsRows(Saved(kResult))), Write(room));

    Tensors gradients = {
        {}, NewFloats({all.channels}), NewFloats({all.channels}), {}};
    float* const of_weight = Write(gradients[kWeight]);
    float* const of_bias = Write(gradients[kBias]);
    std::vector<float> slopes(all.channels);
    std::vector<float> shifts(all.channels);
    for (std::int64_t j = 0; j < all.channels; ++j) {
      const double inverse = line.means[kInverseDeviations * all.channels + j];
      of_weight[j] = sums[j].dot * inverse;
      of_bias[j] = sums[j].sum;
      slopes[j] = -line.slopes[j] * sums[j].dot * inverse * inverse / all.rows;
      shifts[j] = -line.slopes[j] * sums[j].sum / all.rows;
    }
    if (Wants(kResidual)) gradients[kResidual] = inner;
    if (Wants(kInput)) {
      gradients[kInput] = Wants(kResidual) ? NewLike(x) : room;
      all.InputGradient({line.means, slopes.data(), shifts.data()}, Read(inner),
                        line.slopes, Write(gradients[kInput]));
    }
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& outer) override {
    const at::Tensor statistics = Saved(kStatistics);
    const at::Tensor inner = StockThroughActivation(outer, statistics);
    auto [input, weight, bias] = at::native_batch_norm_backward(
        inner, Saved(kInput), Saved(kWeight), {}, {}, statistics[kMeans],
        statistics[kInverseDeviations],
        /*train=*/true, eps_, {Wants(kInput), Wants(kWeight), Wants(kBias)});
    return {input, weight, bias, inner};
  }

  at::Tensor StockThroughActivation(const at::Tensor& gradient,
                                    const at::Tensor& statistics) {
    if (activation_ == Activation::kNone) return gradient;
    if (activation_ == Activation::kSilu) {
      const at::Tensor z =
          at::batch_norm(Saved(kInput), Saved(kWeight), Saved(kBias), {}, {},
                         /*training=*/true, 0, eps_, /*cudnn_enabled=*/false);
      const at::Tensor share = z.sigmoid();
      return gradient * share * (1 + z * (1 - share));
    }
    at::Tensor result = Saved(kResult);
    if (!result.defined()) {
      const at::Tensor x = AsRows(Saved(kInput));
      result = NewLike(x);
      RowsOf(x).Normalize(LineOf(statistics), nullptr, activation_,
                          Write(result));
    }
    return at::threshold_backward(gradient, result.detach(), 0);
  }

  double eps_;
  Activation activation_;
};

// Returns the epilogue that asks, if the kernel can do it.
const Epilogue* EpilogueFor(const at::Tensor& x) {
  const Epilogue* const epilogue = Epilogue::Take();
  if (epilogue == nullptr || !epilogue->residual().defined()) return epilogue;
  const at::Tensor& residual = epilogue->residual();
  return IsPlain(residual) && residual.sizes() == x.sizes() ? epilogue
                                                            : nullptr;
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
  const ChannelRows all = RowsOf(input);
  const std::int64_t channels = all.channels;
  const std::vector<Moments> moments = all.FindMoments();
  const at::Tensor statistics = NewFloats({kStatisticsRows, channels});
  float* const kept = Write(statistics);
  float* const running_mean = Write(means);
  float* const running_variance = Write(variances);
  const float* const weights = Read(weight);
  const float* const biases = Read(bias);
  for (std::int64_t j = 0; j < channels; ++j) {
    const auto [mean, squares] = moments[j];
    const double inverse = 1 / std::sqrt(squares / all.rows + eps);
    kept[kMeans * channels + j] = mean;
    kept[kInverseDeviations * channels + j] = inverse;
    kept[kSlopes * channels + j] =
        weights == nullptr ? inverse : inverse * weights[j];
    kept[kShifts * channels + j] = biases == nullptr ? 0 : biases[j];
    if (running_mean == nullptr) continue;
    running_mean[j] = momentum * mean + (1 - momentum) * running_mean[j];
    running_variance[j] = momentum * squares / (all.rows - 1) +
                          (1 - momentum) * running_variance[j];
  }

  Activation activation = Activation::kNone;
  at::Tensor residual;
  if (const Epilogue* const epilogue = EpilogueFor(x)) {
    activation = epilogue->activation();
    residual = epilogue->residual();
    epilogue->MarkDone();
  }
  at::Tensor result = NewLike(x);
  all.Normalize(LineOf(statistics), Read(AsRows(residual)), activation,
                Write(result));
  if (auto* node = Attach<BatchNormBackward>(
          result, {&x, &weight, &bias, &residual}, eps, activation)) {
    node->Save(x);
    node->Save(weight);
    node->Save(activation == Activation::kSilu ? bias : at::Tensor());
    node->Save(statistics);
    node->Save(activation == Activation::kRelu && residual.defined()
                   ? result
                   : at::Tensor());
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
