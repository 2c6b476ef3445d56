#include <ATen/ops/silu.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/image_layers.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/layers/stochastic_depth.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/vision/efficientnet.pb.h"
#include "sconce/modules/zoo/vision/efficientnet_presets.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
using internal::ConvShape;
using internal::HeConv2d;
using Stage = EfficientnetConfig::Stage;

// The nearest multiple of 8, or the next if that would lose over a tenth.
std::int64_t RoundChannels(double channels) {
  const auto nearest = static_cast<std::int64_t>(channels + 4) / 8 * 8;
  return nearest < 0.9 * channels ? nearest + 8 : nearest;
}

// The config with its preset and its two scales applied.
EfficientnetConfig Resolve(const EfficientnetConfig& given) {
  EfficientnetConfig config =
      internal::OverPreset(given, internal::EfficientnetPreset(given.preset()));
  const double wider = config.width_mult();
  config.set_stem_channels(RoundChannels(config.stem_channels() * wider));
  for (Stage& stage : *config.mutable_stages()) {
    TORCH_CHECK(stage.kernel_size() % 2 == 1,
                "stages: kernel_size must be odd");
    stage.set_channels(RoundChannels(stage.channels() * wider));
    stage.set_layers(std::ceil(stage.layers() * config.depth_mult()));
  }
  if (!config.has_last_channels()) {
    config.set_last_channels(4 * config.stages().rbegin()->channels());
  }
  return config;
}

std::shared_ptr<Sequential> ConvNorm(const EfficientnetConfig& config,
                                     const ConvShape& shape) {
  return std::make_shared<Sequential>(
      HeConv2d(shape), nn::BatchNorm2d(nn::BatchNorm2dOptions(shape.outputs)
                                           .eps(config.norm_eps())
                                           .momentum(config.norm_momentum())));
}

std::shared_ptr<Sequential> ConvNormSilu(const EfficientnetConfig& config,
                                         const ConvShape& shape) {
  auto layers = ConvNorm(config, shape);
  layers->Append(nn::SiLU());
  return layers;
}

// Scales each channel by a gate worked out from the whole image.
class SqueezeExcitation : public Layer {
 public:
  SqueezeExcitation(std::int64_t channels, std::int64_t squeezed)
      : squeeze_(AddChild(
            "fc1",
            HeConv2d({.inputs = channels, .outputs = squeezed, .bias = true}))),
        excite_(AddChild("fc2", HeConv2d({.inputs = squeezed,
                                          .outputs = channels,
                                          .bias = true}))) {}

  at::Tensor forward(const at::Tensor& input) override {
    const at::Tensor means = at::adaptive_avg_pool2d(input, {1, 1});
    return input * excite_(at::silu(squeeze_(means))).sigmoid();
  }

 private:
  Child<nn::Conv2dImpl> squeeze_;
  Child<nn::Conv2dImpl> excite_;
};

std::shared_ptr<Sequential> Branch(const EfficientnetConfig& config,
                                   const Stage& stage, std::int64_t inputs,
                                   std::int64_t stride) {
  const std::int64_t wide = RoundChannels(inputs * stage.expand_ratio());
  const std::int64_t kernel = stage.kernel_size();
  const bool expands = wide != inputs;
  auto branch = std::make_shared<Sequential>();
  if (stage.fused()) {
    branch->Append(ConvNormSilu(
        config, {inputs, expands ? wide : stage.channels(), kernel, stride}));
    if (!expands) return branch;
  } else {
    if (expands) branch->Append(ConvNormSilu(config, {inputs, wide}));
    branch->Append(ConvNormSilu(config, {wide, wide, kernel, stride, wide}));
    branch->Append(std::make_shared<SqueezeExcitation>(wide, inputs / 4));
  }
  branch->Append(ConvNorm(config, {wide, stage.channels()}));
  return branch;
}

class Block : public Layer {
 public:
  Block(std::shared_ptr<Sequential> branch, bool residual,
        double skip_probability)
      : branch_(AddChild("block", std::move(branch))) {
    if (!residual) return;
    skip_ =
        AddChild("stochastic_depth",
                 std::make_shared<internal::StochasticDepth>(skip_probability));
  }

  at::Tensor forward(const at::Tensor& input) override {
    return skip_ ? input + skip_(branch_(input)) : branch_(input);
  }

 private:
  Child<Sequential> branch_;
  Child<internal::StochasticDepth> skip_;
};

std::shared_ptr<Sequential> Features(const EfficientnetConfig& config,
                                     std::int64_t image_channels) {
  std::int64_t channels = config.stem_channels();
  auto features = std::make_shared<Sequential>();
  features->Append(ConvNormSilu(config, {image_channels, channels, 3, 2}));
  int total = 0;
  for (const Stage& stage : config.stages()) total += stage.layers();
  int depth = 0;
  for (const Stage& stage : config.stages()) {
    const auto blocks = std::make_shared<Sequential>();
    for (int i = 0; i < stage.layers(); ++i) {
      const std::int64_t stride = i == 0 ? stage.stride() : 1;
      blocks->Append(std::make_shared<Block>(
          Branch(config, stage, channels, stride),
          stride == 1 && channels == stage.channels(),
          config.stochastic_depth_prob() * depth++ / total));
      channels = stage.channels();
    }
    features->Append(blocks);
  }
  features->Append(ConvNormSilu(config, {channels, config.last_channels()}));
  return features;
}

class Efficientnet : public Classifier, public PublishedWeights {
 public:
  using Config = EfficientnetConfig;

  Efficientnet(const Config& given, const DataSpec& data) {
    FitToData(*this, data);
    const Config config = Resolve(given);
    features_ =
        AddChild("features", Features(config, internal::ImageChannels(data)));
    pool_ = AddChild("avgpool", nn::AdaptiveAvgPool2d(1));
    const std::int64_t classes = OutputCount(config.num_classes(), data);
    nn::Linear linear(config.last_channels(), classes);
    const double bound = 1 / std::sqrt(classes);
    nn::init::uniform_(linear->weight, -bound, bound);
    nn::init::zeros_(linear->bias);
    head_ = AddChild("classifier", std::make_shared<Sequential>(
                                       nn::Dropout(config.dropout()), linear));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    return head_(pool_(features_(input)).flatten(1));
  }

  PublishedLayout published_layout() const override {
    return {.replaceable_heads = {"classifier.1"}};
  }

 private:
  Child<Sequential> features_;
  Child<nn::AdaptiveAvgPool2dImpl> pool_;
  Child<Sequential> head_;
};
SCONCE_REGISTER(Model, Efficientnet);

ZooEntry Tiny(const char* name, const std::string& fields) {
  return ModelEntry({.name = name,
                     .config = "[sconce.efficientnet] {" + fields + "}",
                     .data = {.input_shape = {3, 32, 32}, .num_classes = 5},
                     .attributes = {.has_stochastic_depth_prob = true}});
}
SCONCE_ZOO_ENTRY(Tiny("efficientnet_v1", R"(
    stem_channels: 8
    stages { channels: 8 expand_ratio: 1 }
    stages { channels: 16 layers: 2 stride: 2 kernel_size: 5 })"));
SCONCE_ZOO_ENTRY(Tiny("efficientnet_v2", R"(
    preset: V2_S stem_channels: 8 last_channels: 32
    stages { channels: 8 expand_ratio: 1 fused: true }
    stages { channels: 16 layers: 2 stride: 2 expand_ratio: 2 fused: true }
    stages { channels: 16 stride: 2 expand_ratio: 2 })"));

}  // namespace
}  // namespace sconce
