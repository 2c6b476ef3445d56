#include <ATen/ATen.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/upsampling.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/layer.h"
#include "sconce/modules/layers/image_layers.h"
#include "sconce/modules/layers/resize.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/model.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/vision/unet.pb.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;

constexpr char kOriginal[] =
    "channels: [64, 128, 256, 512, 1024] batch_norm: false";

std::shared_ptr<Sequential> TwoConvs(std::int64_t inputs, std::int64_t outputs,
                                     bool norm) {
  auto layers = std::make_shared<Sequential>();
  for (const std::string number : {"1", "2"}) {
    layers->Append(
        "conv" + number,
        internal::HeConv2d(
            {.inputs = inputs, .outputs = outputs, .kernel = 3, .bias = !norm},
            torch::kFanIn));
    if (norm) layers->Append("norm" + number, nn::BatchNorm2d(outputs));
    layers->Append("relu" + number, nn::ReLU());
    inputs = outputs;
  }
  return layers;
}

class Upsample : public Layer {
 public:
  at::Tensor forward(const at::Tensor& x) override {
    return internal::Resize(x, {2 * x.size(2), 2 * x.size(3)},
                            internal::Interpolation::kBilinear);
  }
};

std::shared_ptr<Sequential> Doubling(std::int64_t inputs, std::int64_t outputs,
                                     bool bilinear) {
  if (!bilinear) {
    return std::make_shared<Sequential>(nn::ConvTranspose2d(
        nn::ConvTranspose2dOptions(inputs, outputs, 2).stride(2)));
  }
  // The two commute, and the convolution is cheaper on the smaller image.
  return std::make_shared<Sequential>(
      ChannelsLastConv2d(nn::Conv2dOptions(inputs, outputs, 1)),
      std::make_shared<Upsample>());
}

class DecoderLevel : public Module {
 public:
  DecoderLevel(const UnetConfig& config, std::int64_t inputs,
               std::int64_t outputs)
      : up_(AddChild("up", Doubling(inputs, outputs, config.bilinear()))),
        convs_(AddChild("convs",
                        TwoConvs(2 * outputs, outputs, config.batch_norm()))) {}

  at::Tensor forward(const at::Tensor& below, const at::Tensor& across) {
    at::Tensor x = up_(below);
    // Pooling drops the last row or column of an odd number.
    const std::int64_t rows = across.size(2) - x.size(2);
    const std::int64_t columns = across.size(3) - x.size(3);
    if (rows + columns > 0) x = at::constant_pad_nd(x, {0, columns, 0, rows});
    return convs_(at::cat({across, x}, 1));
  }

 private:
  Child<Sequential> up_;
  Child<Sequential> convs_;
};

class Unet : public Model,
             public PublishedWeights,
             public internal::WithCriterion {
 public:
  using Config = UnetConfig;

  Unet(const Config& given, const DataSpec& data)
      : segments_(given.task() == Config::SEGMENTATION),
        noise_(given.input_noise()) {
    const Config config = internal::OverPreset(given, kOriginal);
    TORCH_CHECK(segments_ || !config.has_num_classes(),
                "num_classes is only for task: SEGMENTATION");
    WarnOfUnreadInputs(data);
    const int levels = config.channels_size();
    const std::int64_t inputs =
        internal::ImageChannels(data, 1 << std::min(levels - 1, 30));
    std::int64_t channels = inputs;
    const auto encoder = register_module("encoder", std::make_shared<Module>());
    for (const std::int64_t outputs : config.channels()) {
      encoder_.push_back(
          encoder->AddChild(std::to_string(encoder_.size()),
                            TwoConvs(channels, outputs, config.batch_norm())));
      channels = outputs;
    }
    const auto decoder = register_module("decoder", std::make_shared<Module>());
    for (int level = levels - 2; level >= 0; --level) {
      decoder_.push_back(
          decoder->AddChild(std::to_string(decoder_.size()),
                            std::make_shared<DecoderLevel>(
                                config, channels, config.channels(level))));
      channels = config.channels(level);
    }
    const std::int64_t outputs =
        segments_ ? ClassCount(config.num_classes(), data, HeadScope::kPosition)
                  : inputs;
    head_ = AddChild(
        "head", ChannelsLastConv2d(nn::Conv2dOptions(channels, outputs, 1)));
  }

  TensorDict forward(const TensorDict& batch) override {
    at::Tensor x = batch.at("input");
    if (is_training() && noise_ > 0) x = x.add(at::randn_like(x), noise_);
    std::vector<at::Tensor> levels;
    for (const auto& level : encoder_) {
      x = level(levels.empty() ? x : at::max_pool2d(x, 2));
      levels.push_back(x);
    }
    for (const auto& level : decoder_) {
      levels.pop_back();
      x = level(x, levels.back());
    }
    return {{segments_ ? "logits" : "prediction", head_(x)}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    if (!segments_) {
      return criterion().ErrorLoss(outputs.at("prediction") -
                                   batch.at("input"));
    }
    const at::Tensor& target = batch.at("target");
    TORCH_CHECK(target.dim() == 3,
                "segmentation needs a class for each pixel, but the targets "
                "are ",
                target.sizes(),
                "; give the data masks, or for plain images set task: "
                "RECONSTRUCTION");
    return criterion().ClassLoss(outputs.at("logits"), target);
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    if (!segments_) return {};
    return {{"accuracy",
             criterion().Accuracy(outputs.at("logits"), batch.at("target"))}};
  }

  PublishedLayout published_layout() const override {
    return {.replaceable_heads = {"head"}};
  }

 private:
  bool segments_;
  double noise_;
  std::vector<Child<Sequential>> encoder_;
  std::vector<Child<DecoderLevel>> decoder_;
  Child<nn::Conv2dImpl> head_;
};
SCONCE_REGISTER(Model, Unet);

// Its images have odd sides.
ZooEntry Tiny(const char* name, const std::string& fields) {
  return ModelEntry(
      {.name = name,
       .config = "[sconce.unet] { channels: [4, 8, 16] " + fields + "}",
       .data = {.input_shape = {3, 15, 18}, .num_classes = 3},
       .make_batch = []() -> TensorDict {
         return {{"input", at::randn({2, 3, 15, 18})},
                 {"target", at::randint(3, {2, 15, 18}, at::kLong)}};
       }});
}
SCONCE_ZOO_ENTRY(Tiny("unet_segmentation", ""));
SCONCE_ZOO_ENTRY(Tiny("unet_bilinear", "bilinear: true batch_norm: true"));
SCONCE_ZOO_ENTRY(Tiny("unet_denoiser",
                      "task: RECONSTRUCTION input_noise: 0.1"));

}  // namespace
}  // namespace sconce
