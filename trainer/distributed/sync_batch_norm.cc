#include "sconce/trainer/distributed/sync_batch_norm.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace sconce::internal {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Peers : torch::CustomClassHolder {
  Peers(Ranks* all, std::shared_ptr<const at::Tensor> scale)
      : ranks(all), unit(std::move(scale)) {}

  Ranks* ranks;
  std::shared_ptr<const at::Tensor> unit;
};

struct SumOverRanks : torch::autograd::Function<SumOverRanks> {
  // NOLINTBEGIN(readability-identifier-naming): LibTorch calls these.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& own,
                            const c10::intrusive_ptr<Peers>& peers) {
    context->saved_data["peers"] = c10::IValue::make_capsule(peers);
    at::Tensor sum = own.clone(at::MemoryFormat::Contiguous);
    peers->ranks->StartSum(sum)();
    return sum;
  }

  static variable_list backward(AutogradContext* context,
                                const variable_list& gradients) {
    TORCH_CHECK(!at::GradMode::is_enabled(),
                "trainer.sync_batchnorm has no second derivative");
    const auto peers = c10::static_intrusive_pointer_cast<Peers>(
        context->saved_data["peers"].toCapsule());
    TORCH_CHECK(peers->unit->defined(),
                "with trainer.sync_batchnorm, only the trainer can "
                "differentiate through a batch norm");
    const at::Tensor sum = (gradients.front() * *peers->unit).contiguous();
    peers->ranks->StartSum(sum)();
    return {sum / *peers->unit, at::Tensor()};
  }
  // NOLINTEND(readability-identifier-naming)
};

void MoveTowards(const at::Tensor& running, const at::Tensor& value,
                 double momentum) {
  if (!running.defined()) return;
  const at::NoGradGuard no_grad;
  running.lerp_(value.to(running.scalar_type()), momentum);
}

}  // namespace

at::Tensor SyncBatchNorm::Train(const at::Tensor& input,
                                const at::Tensor& weight,
                                const at::Tensor& bias,
                                const at::Tensor& running_mean,
                                const at::Tensor& running_variance,
                                double momentum, double epsilon) const {
  const at::ScalarType type =
      at::promote_types(input.scalar_type(), at::kFloat);
  const at::Tensor x = input.to(type);
  const auto [mean, variance, count] = MomentsOf(x);
  MoveTowards(running_mean, mean, momentum);
  MoveTowards(running_variance, variance * count / (count - 1).clamp_min(1),
              momentum);

  std::vector<std::int64_t> shape(input.dim(), 1);
  shape[1] = input.size(1);
  const auto by_channel = [&](const at::Tensor& values) {
    return values.to(type).view(shape);
  };
  at::Tensor scale = (variance + epsilon).rsqrt();
  if (weight.defined()) scale = scale * weight;
  const at::Tensor centred = x - by_channel(mean);
  return (bias.defined()
              ? at::addcmul(by_channel(bias), centred, by_channel(scale))
              : centred * by_channel(scale))
      .to(input.scalar_type());
}

// Each rank fills its row of a table. Joining means and variances, and not sums
// of squares, loses no digits to a large mean.
SyncBatchNorm::Moments SyncBatchNorm::MomentsOf(const at::Tensor& input) const {
  std::vector<std::int64_t> others = {0};
  for (std::int64_t i = 2; i < input.dim(); ++i) others.push_back(i);
  const std::int64_t channels = input.size(1);
  const auto [variance, mean] = at::var_mean(input, others, /*unbiased=*/false);
  const at::Tensor count =
      at::full({1},
               fraction_ * static_cast<double>(input.numel()) /
                   static_cast<double>(channels),
               input.options().dtype(at::kDouble));
  const at::Tensor row =
      at::cat({mean.to(at::kDouble), variance.to(at::kDouble), count});
  const at::Tensor table = SumOverRanks::apply(
      at::constant_pad_nd(
          row.unsqueeze(0),
          {0, 0, ranks_.rank(), ranks_.size() - 1 - ranks_.rank()}),
      c10::make_intrusive<Peers>(&ranks_, unit_));

  const at::Tensor means = table.narrow(1, 0, channels);
  const at::Tensor variances = table.narrow(1, channels, channels);
  const at::Tensor counts = table.narrow(1, 2 * channels, 1).detach();
  Moments all = {.count = counts.sum()};
  const at::Tensor shares = counts / all.count;
  all.mean = (shares * means).sum(0);
  all.variance = (shares * (variances + (means - all.mean).square())).sum(0);
  return all;
}

}  // namespace sconce::internal
