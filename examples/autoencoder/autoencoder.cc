#include <cstdint>
#include <memory>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/examples/autoencoder/autoencoder.pb.h"
#include "sconce/modules/build.h"
#include "sconce/modules/configurable.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/layers/channels_last.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/model.h"
#include "sconce/modules/scheduled_value.h"
#include "sconce/modules/surgery.h"
#include "sconce/registry/registry.h"

namespace sconce::examples {
namespace {

namespace nn = torch::nn;

std::shared_ptr<Sequential> MakeDecoder(const AutoencoderConfig& config,
                                        std::int64_t image_channels) {
  const auto doubling = [] {
    return nn::Upsample(
        nn::UpsampleOptions().scale_factor(std::vector{2., 2.}));
  };
  const auto conv = [](std::int64_t inputs, std::int64_t outputs) {
    return ChannelsLastConv2d(nn::Conv2dOptions(inputs, outputs, 3).padding(1));
  };
  auto decoder = std::make_shared<Sequential>();
  decoder->Append("up1", doubling());
  decoder->Append("conv1",
                  conv(config.code_channels(), config.decoder_width()));
  decoder->Append("relu", nn::ReLU());
  decoder->Append("up2", doubling());
  decoder->Append("conv2", conv(config.decoder_width(), image_channels));
  decoder->Append("sigmoid", nn::Sigmoid());
  return decoder;
}

class Autoencoder : public Model, public Configurable<AutoencoderConfig> {
 public:
  Autoencoder(const Config& given, const DataSpec& data) : Configurable(given) {
    TORCH_CHECK(data.input_shape.size() == 3, "an autoencoder needs images");
    const std::int64_t channels = data.input_shape[0];
    encoder_ = AddChild("encoder", OrThrow(BuildModule<Layer>(
                                       config().encoder(),
                                       {channels, config().code_channels()})));
    decoder_ = AddChild("decoder", MakeDecoder(config(), channels));
    teacher_ = AddNonModule(
        "teacher", OrThrow(BuildModule<Model>(config().teacher(), data)));
    teacher_->eval();
    OrThrow(Freeze(*teacher_));
  }

  void UpdateStep(std::int64_t epoch, std::int64_t global_step,
                  bool /*on_load_weights*/) override {
    teacher_weight_ = ValueAt(config().teacher_weight(), epoch, global_step);
  }

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor code = encoder_(batch.at("input"));
    const at::Tensor image = decoder_(code);
    logger().Scalar("code_side", code.size(-1));
    logger().Image("rebuilt", [&] { return image[0]; });
    return {{"image", image}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    const at::Tensor& original = batch.at("input");
    const at::Tensor& image = outputs.at("image");
    const at::Tensor disagreement =
        at::kl_div(Opinion(image), Opinion(original), at::Reduction::Sum,
                   /*log_target=*/true) /
        image.size(0);
    logger().Scalar("teacher_weight", teacher_weight_);
    logger().Scalar("disagreement", disagreement);
    return {.value =
                at::mse_loss(image, original) + teacher_weight_ * disagreement};
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    return {{"mse", at::mse_loss(outputs.at("image"), batch.at("input"))}};
  }

 private:
  at::Tensor Opinion(const at::Tensor& image) {
    return teacher_->forward({{"input", image}}).at("logits").log_softmax(1);
  }

  Child<Layer> encoder_;
  Child<Sequential> decoder_;
  std::shared_ptr<Model> teacher_;
  double teacher_weight_ = 0;
};

SCONCE_REGISTER(Model, Autoencoder);

}  // namespace
}  // namespace sconce::examples
