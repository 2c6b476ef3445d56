#include <ATen/ATen.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>

#include <array>
#include <memory>
#include <string>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/resize.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/transformers/encoder.h"
#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/vit.pb.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

namespace nn = torch::nn;

constexpr auto kStyle = EncoderOptions::Style::kVit;

// Rows and columns of patches.
using Grid = std::array<std::int64_t, 2>;

std::string PresetText(VitConfig::Preset preset) {
  const std::string size = "image_size: 224 ";
  switch (preset) {
    case VitConfig::BASE_16:
      return size + "layers: 12 width: 768 heads: 12 patch_size: 16";
    case VitConfig::BASE_32:
      return size + "layers: 12 width: 768 heads: 12 patch_size: 32";
    case VitConfig::LARGE_16:
      return size + "layers: 24 width: 1024 heads: 16 patch_size: 16";
    case VitConfig::HUGE_14:
      return size + "layers: 32 width: 1280 heads: 16 patch_size: 14";
    default:
      return "layers: 4 width: 128 heads: 4 patch_size: 4";
  }
}

VitConfig Completed(const VitConfig& given, const DataSpec& data) {
  VitConfig config = OverPreset(given, PresetText(given.preset()));
  CompleteClassicBlock(config);
  config.set_num_classes(OutputCount(config.num_classes(), data));
  const at::IntArrayRef shape = data.input_shape;
  TORCH_CHECK(shape.empty() || shape.size() == 3,
              "it needs images of [channels, height, width], but the data's "
              "samples are ",
              shape);
  if (!config.has_channels()) config.set_channels(shape.empty() ? 3 : shape[0]);
  TORCH_CHECK(shape.empty() || shape[0] == config.channels(), "channels is ",
              config.channels(), ", but the data's images have ", shape[0]);
  return config;
}

Grid LearnedGrid(const VitConfig& config, const DataSpec& data) {
  Grid pixels = {config.image_size(), config.image_size()};
  if (!config.has_image_size()) {
    TORCH_CHECK(
        !data.input_shape.empty(),
        "the data's images have no one size, so image_size must be set");
    pixels = {data.input_shape[1], data.input_shape[2]};
  }
  const std::int64_t patch = config.patch_size();
  TORCH_CHECK(patch <= pixels[0] && patch <= pixels[1], "patch_size is ", patch,
              ", but the images are only ", pixels[0], " by ", pixels[1]);
  return {pixels[0] / patch, pixels[1] / patch};
}

class VitEmbeddings : public Module {
 public:
  VitEmbeddings(const VitConfig& config, const Grid& grid)
      : class_token_(register_parameter("cls_token",
                                        NormalTensor({1, 1, config.width()}))),
        positions_(register_parameter(
            "position_embeddings",
            NormalTensor({1, 1 + grid[0] * grid[1], config.width()}))),
        patches_(AddGroup(*this, "patch_embeddings")
                     .AddChild("projection",
                               nn::Conv2d(nn::Conv2dOptions(config.channels(),
                                                            config.width(),
                                                            config.patch_size())
                                              .stride(config.patch_size())))),
        dropout_(AddChild("dropout", nn::Dropout(config.dropout()))),
        grid_(grid) {
    patches_->weight.detach().normal_(0, 0.02);
    patches_->bias.detach().zero_();
  }

  at::Tensor forward(const at::Tensor& images) {
    const at::Tensor patches = patches_(images);
    const at::Tensor tokens =
        at::cat({class_token_.expand({images.size(0), -1, -1}),
                 patches.flatten(2).transpose(1, 2)},
                1);
    return dropout_(tokens + PositionsFor({patches.size(2), patches.size(3)}));
  }

 private:
  at::Tensor PositionsFor(const Grid& grid) const {
    if (grid == grid_) return positions_;
    const at::Tensor planes =
        positions_.slice(1, 1).transpose(1, 2).unflatten(2, grid_);
    const at::Tensor resized = Resize(planes, grid, Interpolation::kBicubic);
    return at::cat(
        {positions_.slice(1, 0, 1), resized.flatten(2).transpose(1, 2)}, 1);
  }

  at::Tensor class_token_;
  at::Tensor positions_;
  Child<nn::Conv2dImpl> patches_;
  Child<nn::DropoutImpl> dropout_;
  Grid grid_;
};

class Vit : public Classifier, public PublishedWeights {
 public:
  using Config = VitConfig;

  Vit(const Config& config, const DataSpec& data)
      : config_(Completed(config, data)) {
    FitToData(*this, data);
    Module& vit = AddGroup(*this, "vit");
    embeddings_ = vit.AddChild(
        "embeddings",
        std::make_shared<VitEmbeddings>(config_, LearnedGrid(config_, data)));
    encoder_ = vit.AddChild("encoder", std::make_shared<Encoder>(
                                           EncoderOptionsOf(config_, kStyle)));
    norm_ = vit.AddChild(
        "layernorm",
        std::make_shared<Norm>(config_.width(), config_.norm_epsilon()));
    classifier_ = AddChild(
        "classifier", NormalLinear(config_.width(), config_.num_classes()));
    fusion_.Remember(*this);
  }

  at::Tensor Logits(const at::Tensor& input) override {
    const at::Tensor states = encoder_(embeddings_(input), at::Tensor(),
                                       nullptr, MayKeepOnlyFirst(fusion_));
    return classifier_(norm_(states).select(1, 0));
  }

  PublishedLayout published_layout() const override {
    PublishedLayout layout = {
        .renames = {{"*", "vit.*"}, {"vit.layers.*", "vit.encoder.layer.*"}},
        .ignored = {"*pooler.dense.*", "*embeddings.mask_token"},
        .replaceable_heads = {"classifier"},
        .settings = EncoderSettings(EncoderOptionsOf(config_, kStyle))};
    // A state_dict of Transformers 5 has other names than the files it saves.
    for (const std::string kind : {".weight", ".bias"}) {
      layout.renames.insert(
          layout.renames.end(),
          {{"*.q_proj" + kind, "*.attention.query" + kind},
           {"*.k_proj" + kind, "*.attention.key" + kind},
           {"*.v_proj" + kind, "*.attention.value" + kind},
           {"*.o_proj" + kind, "*.output.dense" + kind},
           {"*.mlp.fc1" + kind, "*.intermediate.dense" + kind},
           {"*.mlp.fc2" + kind, "*.output.dense" + kind}});
    }
    return layout;
  }

 private:
  Config config_;
  Child<VitEmbeddings> embeddings_;
  Child<Encoder> encoder_;
  FusionGuard fusion_;
  Child<Norm> norm_;
  Child<nn::LinearImpl> classifier_;
};
SCONCE_REGISTER(Model, Vit);

}  // namespace
}  // namespace sconce::internal::transformer
