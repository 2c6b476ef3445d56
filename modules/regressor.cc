#include "sconce/modules/regressor.h"

#include <vector>

namespace sconce {
namespace {

at::Tensor OnePerTarget(const DataSpec& data, std::vector<double> values,
                        double otherwise) {
  const std::size_t count = data.target_names.size();
  TORCH_CHECK(count > 0, "the data names no targets for regression");
  if (values.empty()) values.assign(count, otherwise);
  TORCH_CHECK(values.size() == count, "the data has ", count,
              " targets, but a mean or deviation for ", values.size());
  return at::tensor(values, at::kFloat);
}

}  // namespace

Regressor::Regressor(const DataSpec& data)
    : mean_(register_buffer("target_mean",
                            OnePerTarget(data, data.target_means, 0))),
      deviation_(register_buffer(
          "target_deviation", OnePerTarget(data, data.target_deviations, 1))) {
  deviation_.masked_fill_(deviation_ == 0, 1);  // A constant target.
}

TensorDict Regressor::forward(const TensorDict& batch) {
  // Under autocast, the buffers' type promotes the result.
  return {{"prediction", Standardized(batch.at("input")) * deviation_ + mean_}};
}

Loss Regressor::ComputeLoss(const TensorDict& batch,
                            const TensorDict& outputs) {
  const at::Tensor& prediction = outputs.at("prediction");
  const at::Tensor error =
      prediction - batch.at("target").reshape_as(prediction);
  return {.value = (error / deviation_).square().mean()};
}

}  // namespace sconce
