#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sconce/examples/autoencoder/encoder.pb.h"
#include "sconce/modules/configurable.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/layers/channels_last.h"
#include "sconce/modules/scheduled_value.h"
#include "sconce/registry/registry.h"

namespace sconce::examples {
namespace {

torch::nn::Conv2d Halving(std::int64_t inputs, std::int64_t outputs) {
  return ChannelsLastConv2d(
      torch::nn::Conv2dOptions(inputs, outputs, 3).stride(2).padding(1));
}

class Encoder : public Layer, public Configurable<EncoderConfig> {
 public:
  Encoder(const Config& given, const LayerSizes& sizes)
      : Configurable(given),
        channels_(sizes.outputs),
        conv1_(AddChild("conv1", Halving(sizes.inputs, config().width()))),
        conv2_(AddChild("conv2", Halving(config().width(), channels_))) {}

  // It only ever grows, so a new run keeps what its loaded weights had reached.
  void UpdateStep(std::int64_t epoch, std::int64_t global_step,
                  bool /*on_load_weights*/) override {
    const double share =
        ValueAt(config().open_share(), epoch, global_step, /*otherwise=*/1);
    open_ = std::clamp<std::int64_t>(std::lround(share * channels_), open_,
                                     channels_);
  }

  at::Tensor forward(const at::Tensor& input) override {
    logger().Scalar("open_channels", open_);
    const at::Tensor is_open = at::arange(channels_, device()) < open_;
    return conv2_(conv1_(input).relu()) * is_open.view({-1, 1, 1});
  }

 private:
  std::int64_t channels_;
  std::int64_t open_ = 1;
  Child<torch::nn::Conv2dImpl> conv1_;
  Child<torch::nn::Conv2dImpl> conv2_;
};

SCONCE_REGISTER(Layer, Encoder);

}  // namespace
}  // namespace sconce::examples
