#include <torch/nn/modules/dropout.h>

#include <cmath>
#include <memory>
#include <optional>
#include <string>

#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/layers/fusion_guard.h"
#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/gpt2.pb.h"
#include "sconce/modules/zoo/transformers/token_model.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

namespace nn = torch::nn;

std::string PresetText(Gpt2Config::Preset preset) {
  const std::string tokens = "vocabulary_size: 50257 context: 1024 ";
  switch (preset) {
    case Gpt2Config::SMALL:
      return tokens + "layers: 12 width: 768 heads: 12";
    case Gpt2Config::MEDIUM:
      return tokens + "layers: 24 width: 1024 heads: 16";
    case Gpt2Config::LARGE:
      return tokens + "layers: 36 width: 1280 heads: 20";
    case Gpt2Config::XL:
      return tokens + "layers: 48 width: 1600 heads: 25";
    default:
      return "layers: 4 width: 128 heads: 4";
  }
}

std::shared_ptr<Projection> MakeProjection(const Gpt2Config& config,
                                           std::int64_t inputs,
                                           std::int64_t outputs,
                                           double deviation = 0.02) {
  return std::make_shared<Projection>(
      NormalTensor({inputs, outputs}, deviation),
      config.bias() ? at::zeros({outputs}) : at::Tensor(),
      Projection::Layout::kInputsFirst);
}

// It starts smaller, the more branches add to the residual stream.
std::shared_ptr<Projection> MakeBranchEnd(const Gpt2Config& config,
                                          std::int64_t inputs) {
  return MakeProjection(config, inputs, config.width(),
                        0.02 / std::sqrt(2.0 * config.layers()));
}

std::shared_ptr<Norm> MakeNorm(const Gpt2Config& config) {
  return std::make_shared<Norm>(
      config.width(), config.norm_epsilon(),
      config.bias() ? Norm::Kind::kLayer : Norm::Kind::kLayerWithoutBias);
}

class Gpt2Attention : public AttentionCore {
 public:
  explicit Gpt2Attention(const Gpt2Config& config)
      : AttentionCore(HeadWidth(config.width(), config.heads()),
                      config.attention_dropout()),
        in_(AddChild("c_attn", MakeProjection(config, config.width(),
                                              3 * config.width()))),
        out_(AddChild("c_proj", MakeBranchEnd(config, config.width()))),
        dropout_(AddChild("resid_dropout", nn::Dropout(config.dropout()))) {}

  at::Tensor forward(const at::Tensor& x, const AttentionInputs& inputs) {
    const std::vector<at::Tensor> parts = in_(x).chunk(3, 2);
    return dropout_(out_(Attend(parts[0], parts[1], parts[2], inputs)));
  }

  // x + forward(norm(x)), if one kernel can compute it.
  std::optional<at::Tensor> AsBranch(const at::Tensor& x, const Norm& norm,
                                     const AttentionInputs& inputs) const {
    if (!DropsNothing(*dropout_)) return std::nullopt;
    return AttendInBranch(x, {norm.parts(), in_->parts(), out_->parts()},
                          inputs);
  }

 private:
  Child<Projection> in_;
  Child<Projection> out_;
  Child<nn::DropoutImpl> dropout_;
};

class Gpt2Mlp : public Module {
 public:
  explicit Gpt2Mlp(const Gpt2Config& config)
      : in_(AddChild("c_fc", MakeProjection(config, config.width(),
                                            config.feed_forward_width()))),
        out_(AddChild("c_proj",
                      MakeBranchEnd(config, config.feed_forward_width()))),
        dropout_(AddChild("dropout", nn::Dropout(config.dropout()))),
        activation_(config.activation()) {
    fusion_.Remember(*this);
  }

  at::Tensor forward(const at::Tensor& x) {
    std::optional<at::Tensor> y;
    if (fusion_.can_fuse()) y = AtOnce(x, {});
    return dropout_(y ? *y : out_(Activate(activation_, in_(x))));
  }

  // x + forward(norm(x)), if one kernel can compute it.
  std::optional<at::Tensor> AsBranch(const at::Tensor& x,
                                     const Norm& norm) const {
    return DropsNothing(*dropout_) ? AtOnce(x, norm.parts()) : std::nullopt;
  }

 private:
  std::optional<at::Tensor> AtOnce(const at::Tensor& x,
                                   const kernels::Branch::Norm& norm) const {
    const std::optional<kernels::Curve> curve = CurveOf(activation_);
    if (!curve) return std::nullopt;
    return kernels::FeedForwardBranch(x, {norm, in_->parts(), out_->parts()},
                                      *curve);
  }

  Child<Projection> in_;
  Child<Projection> out_;
  Child<nn::DropoutImpl> dropout_;
  Activation activation_;
  FusionGuard fusion_;
};

class Gpt2Block : public Module {
 public:
  explicit Gpt2Block(const Gpt2Config& config)
      : attention_norm_(AddChild("ln_1", MakeNorm(config))),
        attention_(AddChild("attn", std::make_shared<Gpt2Attention>(config))),
        mlp_norm_(AddChild("ln_2", MakeNorm(config))),
        mlp_(AddChild("mlp", std::make_shared<Gpt2Mlp>(config))) {
    fusion_.Remember(*this);
  }

  at::Tensor forward(const at::Tensor& input, const AttentionInputs& inputs) {
    const bool may_fuse = fusion_.can_fuse();
    std::optional<at::Tensor> x;
    if (may_fuse) x = attention_->AsBranch(input, *attention_norm_, inputs);
    if (!x) x = input + attention_(attention_norm_(input), inputs);
    std::optional<at::Tensor> y;
    if (may_fuse) y = mlp_->AsBranch(*x, *mlp_norm_);
    return y ? *y : *x + mlp_(mlp_norm_(*x));
  }

 private:
  Child<Norm> attention_norm_;
  Child<Gpt2Attention> attention_;
  Child<Norm> mlp_norm_;
  Child<Gpt2Mlp> mlp_;
  FusionGuard fusion_;
};

class Gpt2Decoder : public Decoder {
 public:
  explicit Gpt2Decoder(const Gpt2Config& config)
      : tokens_(AddChild(
            "wte", NormalEmbedding(config.vocabulary_size(), config.width()))),
        positions_(
            AddChild("wpe", NormalEmbedding(config.context(), config.width()))),
        dropout_(AddChild("drop", nn::Dropout(config.has_embedding_dropout()
                                                  ? config.embedding_dropout()
                                                  : config.dropout()))),
        blocks_(AddBlocks<Gpt2Block>(*this, "h", config.layers(), config)),
        norm_(AddChild("ln_f", MakeNorm(config))),
        context_(config.context()) {}

  at::Tensor forward(const at::Tensor& tokens,
                     const DecoderPass& pass) override {
    AttentionInputs inputs = {
        .mask = CausalMask(tokens, pass.real, pass.past()),
        .packing = pass.packing};
    const at::Tensor positions = PositionsOf(tokens, context_, pass.past());
    at::Tensor x =
        tokens_(pass.packing != nullptr ? pass.packing->Pack(tokens) : tokens);
    x = dropout_(x + positions_(pass.packing != nullptr
                                    ? pass.packing->positions()
                                    : positions));
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      inputs.cache = pass.cache(i);
      x = blocks_[i](x, inputs);
    }
    return norm_(x);
  }

  at::Tensor token_embeddings() const override { return tokens_->weight; }

 private:
  Child<nn::EmbeddingImpl> tokens_;
  Child<nn::EmbeddingImpl> positions_;
  Child<nn::DropoutImpl> dropout_;
  std::vector<Child<Gpt2Block>> blocks_;
  Child<Norm> norm_;
  std::int64_t context_;
};

class Gpt2 : public CausalModel {
 public:
  using Config = Gpt2Config;

  static std::shared_ptr<Model> Create(const Config& given,
                                       const DataSpec& data) {
    Config config = CompletedForTokens(given, PresetText(given.preset()), data);
    CompleteCausalHead(config, data);
    CompleteClassicBlock(config);
    return std::make_shared<Gpt2>(config, data);
  }

  Gpt2(const Config& config, const DataSpec& data)
      : CausalModel(config, data, "transformer",
                    std::make_shared<Gpt2Decoder>(config)),
        config_(config) {}

  PublishedLayout published_layout() const override {
    PublishedLayout layout = CausalLayout("transformer");
    layout.ignored.insert(layout.ignored.end(),
                          {"*.attn.bias", "*.attn.masked_bias"});
    layout.settings.insert(
        layout.settings.begin(),
        {FixedSetting("model_type", "gpt2"),
         FixedSetting("scale_attn_weights", true),
         FixedSetting("scale_attn_by_inverse_layer_idx", false),
         NumberSetting("heads", "n_head", config_.heads(), 12),
         NumberSetting("norm_epsilon", "layer_norm_epsilon",
                       config_.norm_epsilon(), 1e-5),
         ActivationSetting("activation_function", config_.activation(),
                           "gelu_new")});
    return layout;
  }

 private:
  Config config_;
};
SCONCE_REGISTER(Model, Gpt2);

}  // namespace
}  // namespace sconce::internal::transformer
