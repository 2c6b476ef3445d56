#include <ATen/ops/full.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>
#include <torch/nn/modules/pooling.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/image_layers.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/layers/stochastic_depth.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/vision/convnext.pb.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;

// In the order of the enum.
constexpr const char* kPresets[] = {
    "channels: [96, 192, 384, 768] layers: [3, 3, 9, 3] "
    "stochastic_depth_prob: 0.1",
    "channels: [96, 192, 384, 768] layers: [3, 3, 27, 3] "
    "stochastic_depth_prob: 0.4",
    "channels: [128, 256, 512, 1024] layers: [3, 3, 27, 3] "
    "stochastic_depth_prob: 0.5",
    "channels: [192, 384, 768, 1536] layers: [3, 3, 27, 3] "
    "stochastic_depth_prob: 0.5",
};
static_assert(std::size(kPresets) == ConvnextConfig::Preset_ARRAYSIZE);

// The reference truncates this normal at 100 deviations, which changes nothing.
template <typename Holder>
Holder Initialised(Holder layer) {
  nn::init::normal_(layer->weight, 0, 0.02);
  nn::init::zeros_(layer->bias);
  return layer;
}

nn::Conv2d Patches(std::int64_t inputs, std::int64_t outputs,
                   std::int64_t side) {
  return Initialised(ChannelsLastConv2d(
      nn::Conv2dOptions(inputs, outputs, side).stride(side)));
}

nn::LayerNormOptions NormOf(std::int64_t channels) {
  return nn::LayerNormOptions({channels}).eps(1e-6);
}

// In the channels-last layout, neither of these copies anything.
at::Tensor ChannelsToEnd(const at::Tensor& x) { return x.movedim(1, -1); }
at::Tensor ChannelsFromEnd(const at::Tensor& x) { return x.movedim(-1, 1); }

class ChannelNorm : public nn::LayerNormImpl {
 public:
  explicit ChannelNorm(std::int64_t channels)
      : LayerNormImpl(NormOf(channels)) {}

  at::Tensor forward(const at::Tensor& input) {
    return ChannelsFromEnd(LayerNormImpl::forward(ChannelsToEnd(input)));
  }
};

class Block : public Layer {
 public:
  Block(std::int64_t channels, double scale, double skip_probability)
      : scale_(register_parameter("layer_scale",
                                  at::full({channels, 1, 1}, scale))) {
    branch_ = AddChild(
        "block",
        std::make_shared<Sequential>(
            Initialised(
                ChannelsLastConv2d(nn::Conv2dOptions(channels, channels, 7)
                                       .padding(3)
                                       .groups(channels))),
            nn::Functional(ChannelsToEnd), nn::LayerNorm(NormOf(channels)),
            Initialised(nn::Linear(channels, 4 * channels)), nn::GELU(),
            Initialised(nn::Linear(4 * channels, channels)),
            nn::Functional(ChannelsFromEnd)));
    skip_ =
        AddChild("stochastic_depth",
                 std::make_shared<internal::StochasticDepth>(skip_probability));
  }

  at::Tensor forward(const at::Tensor& input) override {
    return input + skip_(branch_(input) * scale_);
  }

 private:
  at::Tensor scale_;
  Child<Sequential> branch_;
  Child<internal::StochasticDepth> skip_;
};

std::shared_ptr<Sequential> Features(const ConvnextConfig& config,
                                     const DataSpec& data) {
  const int stages = config.layers_size();
  TORCH_CHECK(stages == config.channels_size(), "channels has ",
              config.channels_size(), " stages and layers has ", stages,
              "; give both the same length");
  const std::int64_t inputs = internal::ImageChannels(
      data, std::int64_t{config.patch_size()} << std::min(stages - 1, 30));
  auto features = std::make_shared<Sequential>();
  features->Append(std::make_shared<Sequential>(
      Patches(inputs, config.channels(0), config.patch_size()),
      std::make_shared<ChannelNorm>(config.channels(0))));
  const int last = std::max(
      1, std::reduce(config.layers().begin(), config.layers().end()) - 1);
  int depth = 0;
  for (int stage = 0; stage < stages; ++stage) {
    const std::int64_t channels = config.channels(stage);
    const auto blocks = std::make_shared<Sequential>();
    for (int i = 0; i < config.layers(stage); ++i) {
      blocks->Append(std::make_shared<Block>(
          channels, config.layer_scale(),
          config.stochastic_depth_prob() * depth++ / last));
    }
    features->Append(blocks);
    if (stage + 1 == stages) break;
    features->Append(std::make_shared<Sequential>(
        std::make_shared<ChannelNorm>(channels),
        Patches(channels, config.channels(stage + 1), 2)));
  }
  return features;
}

class Convnext : public Classifier, public PublishedWeights {
 public:
  using Config = ConvnextConfig;

  Convnext(const Config& given, const DataSpec& data) {
    FitToData(*this, data);
    const Config config = internal::OverPreset(given, kPresets[given.preset()]);
    features_ = AddChild("features", Features(config, data));
    pool_ = AddChild("avgpool", nn::AdaptiveAvgPool2d(1));
    const std::int64_t channels = *config.channels().rbegin();
    head_ =
        AddChild("classifier",
                 std::make_shared<Sequential>(
                     std::make_shared<ChannelNorm>(channels), nn::Flatten(),
                     Initialised(nn::Linear(
                         channels, OutputCount(config.num_classes(), data)))));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    return head_(pool_(features_(input)));
  }

  PublishedLayout published_layout() const override {
    return {.replaceable_heads = {"classifier.2"}};
  }

 private:
  Child<Sequential> features_;
  Child<nn::AdaptiveAvgPool2dImpl> pool_;
  Child<Sequential> head_;
};
SCONCE_REGISTER(Model, Convnext);

ZooEntry Tiny(const char* name, const std::string& fields, bool skips) {
  return ModelEntry(
      {.name = name,
       .config = "[sconce.convnext] { channels: [8, 16] layers: [1, 2] " +
                 fields + "}",
       .data = {.input_shape = {3, 16, 16}, .num_classes = 5},
       .attributes = {.has_stochastic_depth_prob = skips}});
}
SCONCE_ZOO_ENTRY(Tiny("convnext_plain", "stochastic_depth_prob: 0", false));
SCONCE_ZOO_ENTRY(Tiny("convnext_stochastic_depth",
                      "stochastic_depth_prob: 0.5 layer_scale: 0.1", true));

}  // namespace
}  // namespace sconce
