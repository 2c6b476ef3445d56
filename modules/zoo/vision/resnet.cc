#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/modules/classifier.h"
#include "sconce/modules/kernels/epilogue.h"
#include "sconce/modules/layers/fusion_guard.h"
#include "sconce/modules/layers/image_layers.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/vision/resnet.pb.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
using internal::ConvShape;
using internal::HeConv2d;

// In the order of the enum.
constexpr const char* kPresets[] = {
    "layers: [2, 2, 2, 2] bottleneck: false groups: 1",
    "layers: [3, 4, 6, 3] bottleneck: false groups: 1",
    "layers: [3, 4, 6, 3] bottleneck: true groups: 1",
    "layers: [3, 4, 23, 3] bottleneck: true groups: 1",
    "layers: [3, 8, 36, 3] bottleneck: true groups: 1",
    "layers: [3, 4, 6, 3] bottleneck: true groups: 32 width_per_group: 4",
    "layers: [3, 4, 23, 3] bottleneck: true groups: 32 width_per_group: 8",
    "layers: [3, 4, 23, 3] bottleneck: true groups: 64 width_per_group: 4",
    "layers: [3, 4, 6, 3] bottleneck: true groups: 1 width_per_group: 128",
    "layers: [3, 4, 23, 3] bottleneck: true groups: 1 width_per_group: 128",
};
static_assert(std::size(kPresets) == ResnetConfig::Preset_ARRAYSIZE);

ResnetConfig Resolve(const ResnetConfig& given) {
  ResnetConfig config = internal::OverPreset(
      given, absl::StrCat("width: 64 ", kPresets[given.preset()]));
  if (!config.has_width_per_group()) config.set_width_per_group(config.width());
  TORCH_CHECK(
      config.bottleneck() ||
          (config.groups() == 1 && config.width_per_group() == config.width()),
      "groups and width_per_group need bottleneck: true");
  TORCH_CHECK(config.layers_size() <= 16,
              "layers: each stage doubles the channels, so 16 is the most");
  return config;
}

std::vector<ConvShape> BlockShapes(const ResnetConfig& config, int stage,
                                   std::int64_t inputs, std::int64_t stride) {
  const std::int64_t width = std::int64_t{config.width()} << stage;
  if (!config.bottleneck())
    return {{inputs, width, 3, stride}, {width, width, 3}};
  const std::int64_t inner =
      (std::int64_t{config.width_per_group()} * config.groups()) << stage;
  return {{inputs, inner, 1},
          {inner, inner, 3, stride, config.groups()},
          {inner, 4 * width, 1}};
}

class Block : public Layer {
 public:
  Block(const std::vector<ConvShape>& shapes, std::int64_t stride,
        bool starts_as_identity) {
    for (const ConvShape& shape : shapes) {
      const std::string number = std::to_string(convs_.size() + 1);
      convs_.push_back(AddChild("conv" + number, HeConv2d(shape)));
      norms_.push_back(AddChild("bn" + number, nn::BatchNorm2d(shape.outputs)));
    }
    if (starts_as_identity) nn::init::zeros_(norms_.back()->weight);
    const ConvShape whole = {shapes.front().inputs, shapes.back().outputs, 1,
                             stride};
    if (stride != 1 || whole.inputs != whole.outputs) {
      downsample_ = AddChild(
          "downsample", std::make_shared<Sequential>(
                            HeConv2d(whole), nn::BatchNorm2d(whole.outputs)));
    }
    fusion_.Remember(*this);
  }

  at::Tensor forward(const at::Tensor& input) override {
    at::Tensor x = input;
    const std::size_t last = convs_.size() - 1;
    for (std::size_t i = 0; i < last; ++i) x = NormRelu(i, convs_[i](x), {});
    x = convs_[last](x);
    return NormRelu(last, x, downsample_ ? downsample_(input) : input);
  }

 private:
  // `residual` may be undefined.
  at::Tensor NormRelu(std::size_t i, const at::Tensor& x,
                      const at::Tensor& residual) const {
    using internal::kernels::Epilogue;
    std::optional<Epilogue> epilogue;
    if (fusion_.can_fuse())
      epilogue.emplace(Epilogue::Activation::kRelu, residual);
    at::Tensor y = norms_[i](x);
    if (epilogue.has_value() && epilogue->is_done()) return y;
    return residual.defined() ? (y + residual).relu_() : y.relu();
  }

  std::vector<Child<nn::Conv2dImpl>> convs_;
  std::vector<Child<nn::BatchNorm2dImpl>> norms_;
  Child<Sequential> downsample_;
  internal::FusionGuard fusion_;
};

// From the names of Transformers' ResNetForImageClassification.
std::vector<PublishedLayout::Rename> TransformersRenames() {
  std::vector<PublishedLayout::Rename> renames = {
      {"resnet.*", "*"},
      {"classifier.1.*", "fc.*"},
      {"embedder.embedder.convolution.*", "conv1.*"},
      {"embedder.embedder.normalization.*", "bn1.*"}};
  for (int stage = 0; stage < 4; ++stage) {
    renames.push_back({absl::StrCat("encoder.stages.", stage, ".layers.*"),
                       absl::StrCat("layer", stage + 1, ".*")});
  }
  const auto add = [&](const std::string& part, const std::string& conv,
                       const std::string& norm) {
    renames.push_back({part + ".convolution.weight", conv + ".weight"});
    for (const char* const tensor : {".weight", ".bias", ".running_mean",
                                     ".running_var", ".num_batches_tracked"}) {
      renames.push_back({part + ".normalization" + tensor, norm + tensor});
    }
  };
  add("*.shortcut", "*.downsample.0", "*.downsample.1");
  for (int i = 0; i < 3; ++i) {
    add(absl::StrCat("*.layer.", i), absl::StrCat("*.conv", i + 1),
        absl::StrCat("*.bn", i + 1));
  }
  return renames;
}

class Resnet : public Classifier, public PublishedWeights {
 public:
  using Config = ResnetConfig;

  Resnet(const Config& given, const DataSpec& data) {
    FitToData(*this, data);
    const Config config = Resolve(given);
    AddStem(config, internal::ImageChannels(data));
    std::int64_t channels = config.width();
    for (int stage = 0; stage < config.layers_size(); ++stage) {
      const auto blocks = std::make_shared<Sequential>();
      for (int i = 0; i < config.layers(stage); ++i) {
        const std::int64_t stride = stage > 0 && i == 0 ? 2 : 1;
        const auto shapes = BlockShapes(config, stage, channels, stride);
        blocks->Append(std::make_shared<Block>(shapes, stride,
                                               config.zero_init_residual()));
        channels = shapes.back().outputs;
      }
      stages_.push_back(AddChild(absl::StrCat("layer", stage + 1), blocks));
    }
    pool_ = AddChild("avgpool", nn::AdaptiveAvgPool2d(1));
    head_ = AddChild(
        "fc", nn::Linear(channels, OutputCount(config.num_classes(), data)));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    at::Tensor x = norm_(conv_(input));
    // The two commute, and pooling first leaves ReLU a quarter of the work.
    x = (max_pool_ ? max_pool_(x) : x).relu();
    for (const auto& stage : stages_) x = stage(x);
    return head_(pool_(x).flatten(1));
  }

  PublishedLayout published_layout() const override {
    return {.renames = TransformersRenames(),
            .replaceable_heads = {"fc"},
            .settings = {
                // timm has other ResNets with the same tensors, which blur or
                // pool where these stride.
                {.keys = {"architecture"},
                 .values = {"resnet18", "resnet26", "resnet34", "resnet50",
                            "resnet101", "resnet152", "resnet200",
                            "resnext50_32x4d", "resnext101_32x4d",
                            "resnext101_32x8d", "resnext101_32x16d",
                            "resnext101_32x32d", "resnext101_64x4d",
                            "wide_resnet50_2", "wide_resnet101_2"}},
                {.keys = {"global_pool"}, .values = {"avg"}},
                {.keys = {"model_args"}, .values = {"none"}},
                {.keys = {"hidden_act"}, .values = {std::string("relu")}},
                {.keys = {"downsample_in_first_stage"}, .values = {false}},
                {.keys = {"downsample_in_bottleneck"}, .values = {false}}}};
  }

 private:
  void AddStem(const Config& config, std::int64_t inputs) {
    const bool small = config.small_stem();
    conv_ = AddChild("conv1", HeConv2d({inputs, config.width(), small ? 3 : 7,
                                        small ? 1 : 2}));
    norm_ = AddChild("bn1", nn::BatchNorm2d(config.width()));
    if (small) return;
    max_pool_ = AddChild(
        "maxpool", nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1)));
  }

  Child<nn::Conv2dImpl> conv_;
  Child<nn::BatchNorm2dImpl> norm_;
  Child<nn::MaxPool2dImpl> max_pool_;
  std::vector<Child<Sequential>> stages_;
  Child<nn::AdaptiveAvgPool2dImpl> pool_;
  Child<nn::LinearImpl> head_;
};
SCONCE_REGISTER(Model, Resnet);

ZooEntry Tiny(const char* name, const std::string& fields) {
  return ModelEntry({.name = name,
                     .config = "[sconce.resnet] { width: 8 " + fields + "}",
                     .data = {.input_shape = {3, 32, 32}, .num_classes = 5}});
}
SCONCE_ZOO_ENTRY(Tiny("resnet_basic", "layers: [2, 1, 1]"));
SCONCE_ZOO_ENTRY(Tiny("resnet_bottleneck", "preset: RESNET50 layers: [2, 1]"));
SCONCE_ZOO_ENTRY(Tiny("resnet_grouped",
                      "preset: RESNEXT50_32X4D layers: [1, 1] groups: 4"));
SCONCE_ZOO_ENTRY(
    Tiny("resnet_small_stem",
         "layers: [1, 1] small_stem: true zero_init_residual: true"));

}  // namespace
}  // namespace sconce
