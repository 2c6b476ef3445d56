#ifndef SCONCE_MODULES_LAYERS_STOCHASTIC_DEPTH_H_
#define SCONCE_MODULES_LAYERS_STOCHASTIC_DEPTH_H_

#include <ATen/ops/empty.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "sconce/modules/layer.h"

namespace sconce::internal {

// In training, zeroes each sample of a residual branch with probability `p`,
// and scales up the others. Surgery can set "p".
class StochasticDepth : public Layer {
 public:
  explicit StochasticDepth(double p) : p_(p) {}

  at::Tensor forward(const at::Tensor& input) override {
    if (!is_training() || p_ == 0) return input;
    std::vector<std::int64_t> shape(input.dim(), 1);
    shape[0] = input.size(0);
    return input *
           at::empty(shape, input.options()).bernoulli_(1 - p_).div_(1 - p_);
  }

  absl::Status SetOwnOption(std::string_view option,
                            const std::vector<double>& values) override {
    if (option != "p") return Layer::SetOwnOption(option, values);
    if (values.size() != 1 || !(values[0] >= 0 && values[0] < 1)) {
      return absl::InvalidArgumentError(
          "p: needs one number from 0 to below 1");
    }
    p_ = values[0];
    return absl::OkStatus();
  }

 private:
  double p_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_STOCHASTIC_DEPTH_H_
