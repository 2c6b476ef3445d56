// LibTorch's simplest layers, for slots and surgery.

#include <torch/nn/modules/linear.h>

#include "sconce/modules/layer.h"
#include "sconce/modules/layers/basic.pb.h"
#include "sconce/modules/layers/channels_last.h"
#include "sconce/modules/tree/stock_options.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

std::int64_t Width(const char* field, std::int64_t set, std::int64_t asked) {
  TORCH_CHECK(set > 0 || asked > 0, field, " must be set here");
  return set > 0 ? set : asked;
}

// Shows a stock module's parameters as its own, so that their names are
// Python's.
template <typename Holder>
class StockLayer : public Layer {
 public:
  explicit StockLayer(Holder stock) : stock_(std::move(stock)) {
    for (const auto& parameter : stock_->named_parameters()) {
      register_parameter(parameter.key(), parameter.value());
    }
  }

  at::Tensor forward(const at::Tensor& input) override { return stock_(input); }

  absl::Status SetOwnOption(std::string_view option,
                            const std::vector<double>& values) override {
    return internal::SetStockOption(*stock_, option, values);
  }

 private:
  Holder stock_;
};

class IdentityLayer : public Layer {
 public:
  using Config = IdentityConfig;
  explicit IdentityLayer(const Config& /*config*/) {}
  at::Tensor forward(const at::Tensor& input) override { return input; }
};
SCONCE_REGISTER(Layer, IdentityLayer);

class LinearLayer : public StockLayer<torch::nn::Linear> {
 public:
  using Config = LinearConfig;
  LinearLayer(const Config& config, const LayerSizes& sizes)
      : StockLayer(torch::nn::Linear(
            torch::nn::LinearOptions(
                Width("in_features", config.in_features(), sizes.inputs),
                Width("out_features", config.out_features(), sizes.outputs))
                .bias(config.bias()))) {}
};
SCONCE_REGISTER(Layer, LinearLayer);

class Conv2dLayer : public StockLayer<torch::nn::Conv2d> {
 public:
  using Config = Conv2dConfig;
  Conv2dLayer(const Config& config, const LayerSizes& sizes)
      : StockLayer(ChannelsLastConv2d(
            torch::nn::Conv2dOptions(
                Width("in_channels", config.in_channels(), sizes.inputs),
                Width("out_channels", config.out_channels(), sizes.outputs),
                config.kernel_size())
                .stride(config.stride())
                .padding(config.kernel_size() / 2)
                .bias(config.bias()))) {}
};
SCONCE_REGISTER(Layer, Conv2dLayer);

}  // namespace
}  // namespace sconce
