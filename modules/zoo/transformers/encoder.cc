#include "sconce/modules/zoo/transformers/encoder.h"

#include <torch/nn/modules/dropout.h>

#include <memory>
#include <optional>
#include <utility>

#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/layers/transformer_parts.h"

namespace sconce::internal::transformer {

using Style = EncoderOptions::Style;

class EncoderBlock : public Module {
 public:
  explicit EncoderBlock(const EncoderOptions& options)
      : is_vit_(options.style == Style::kVit), activation_(options.activation) {
    if (options.style == Style::kDistilbert) {
      AddDistilbertLayers(options);
    } else {
      AddLayers(options);
    }
    fusion_.Remember(*this);
  }

  at::Tensor forward(const at::Tensor& input, const AttentionInputs& inputs,
                     bool only_first) {
    const auto kept = [&](const at::Tensor& states) {
      if (!only_first) return states;
      return inputs.packing ? inputs.packing->FirstOf(states).unsqueeze(1)
                            : states.slice(1, 0, 1);
    };
    const at::Tensor entered = Enter(first_, input);
    at::Tensor mixed;
    if (only_first && !inputs.packing) {
      mixed = attention_(kept(entered), AttentionInputs{.mask = inputs.mask,
                                                        .memory = entered});
    } else {
      mixed = kept(attention_(entered, inputs));
    }
    return FeedForward(
        Join(first_, kept(input), fusion_.Linear(first_.dense, mixed)));
  }

 private:
  // What surrounds attention, or the first half of the feed-forward layer.
  struct Branch {
    Child<torch::nn::LinearImpl> dense;
    Child<torch::nn::DropoutImpl> dropout;
    Child<Norm> norm;
  };

  static std::shared_ptr<Attention> MakeAttention(const EncoderOptions& options,
                                                  const char* query,
                                                  const char* key,
                                                  const char* value) {
    return std::make_shared<Attention>(
        AttentionOptions{.projections = {{{query}, {key}, {value}, {}}},
                         .width = options.width,
                         .heads = options.heads,
                         .key_value_heads = options.heads,
                         .head_width = HeadWidth(options.width, options.heads),
                         .dropout = options.attention_dropout});
  }

  void AddLayers(const EncoderOptions& options) {
    Module& attention = AddGroup(*this, "attention");
    attention_ =
        attention.AddChild(is_vit_ ? "attention" : "self",
                           MakeAttention(options, "query", "key", "value"));
    first_ = AddBranch(attention, options.width, "layernorm_before", options);
    widen_ = AddGroup(*this, "intermediate")
                 .AddChild("dense", NormalLinear(options.width,
                                                 options.feed_forward_width));
    second_ = AddBranch(*this, options.feed_forward_width, "layernorm_after",
                        options);
  }

  void AddDistilbertLayers(const EncoderOptions& options) {
    const auto norm = [&](const char* name) {
      return AddChild(
          name, std::make_shared<Norm>(options.width, options.norm_epsilon));
    };
    attention_ = AddChild("attention",
                          MakeAttention(options, "q_lin", "k_lin", "v_lin"));
    first_ = {.dense = attention_->AddChild(
                  "out_lin", NormalLinear(options.width, options.width)),
              .norm = norm("sa_layer_norm")};
    Module& ffn = AddGroup(*this, "ffn");
    widen_ = ffn.AddChild(
        "lin1", NormalLinear(options.width, options.feed_forward_width));
    second_ = {ffn.AddChild("lin2", NormalLinear(options.feed_forward_width,
                                                 options.width)),
               ffn.AddChild("dropout", torch::nn::Dropout(options.dropout)),
               norm("output_layer_norm")};
  }

  Branch AddBranch(Module& parent, std::int64_t inputs, const char* vit_norm,
                   const EncoderOptions& options) {
    Module& output = AddGroup(parent, "output");
    const auto norm =
        std::make_shared<Norm>(options.width, options.norm_epsilon);
    return {output.AddChild("dense", NormalLinear(inputs, options.width)),
            output.AddChild("dropout", torch::nn::Dropout(options.dropout)),
            is_vit_ ? AddChild(vit_norm, norm)
                    : output.AddChild("LayerNorm", norm)};
  }

  at::Tensor Enter(const Branch& branch, const at::Tensor& x) const {
    return is_vit_ ? branch.norm(x) : x;
  }

  at::Tensor Join(const Branch& branch, const at::Tensor& x,
                  const at::Tensor& y) const {
    const at::Tensor sum = x + (branch.dropout ? branch.dropout(y) : y);
    return is_vit_ ? sum : branch.norm(sum);
  }

  at::Tensor FeedForward(const at::Tensor& x) const {
    if (is_vit_ && fusion_.can_fuse() && DropsNothing(*second_.dropout)) {
      if (std::optional<at::Tensor> y = AtOnce(x, second_.norm->parts()))
        return *std::move(y);
    }
    const at::Tensor entered = Enter(second_, x);
    const std::optional<at::Tensor> y = AtOnce(entered, {});
    return Join(second_, x,
                y ? *y : second_.dense(Activate(activation_, widen_(entered))));
  }

  std::optional<at::Tensor> AtOnce(const at::Tensor& x,
                                   const kernels::Branch::Norm& norm) const {
    const std::optional<kernels::Curve> curve = CurveOf(activation_);
    if (!curve || !fusion_.can_fuse()) return std::nullopt;
    return kernels::FeedForwardBranch(
        x,
        {norm,
         {widen_->weight, widen_->bias},
         {second_.dense->weight, second_.dense->bias}},
        *curve);
  }

  bool is_vit_;
  Activation activation_;
  Child<Attention> attention_;
  Branch first_;
  Child<torch::nn::LinearImpl> widen_;
  Branch second_;
  FusionGuard fusion_;
};

bool MayKeepOnlyFirst(const FusionGuard& model) {
  return (FastKernels::enabled() || FastKernels::enabled_but_for_bf16()) &&
         model.is_untouched();
}

Encoder::Encoder(const EncoderOptions& options)
    : blocks_(
          AddBlocks<EncoderBlock>(*this, "layer", options.layers, options)) {}

at::Tensor Encoder::forward(const at::Tensor& input, const at::Tensor& real,
                            const std::shared_ptr<const Packing>& packing,
                            bool only_first) {
  const AttentionInputs inputs = {.mask = PaddingMask(real),
                                  .packing = packing};
  at::Tensor x = input;
  for (const Child<EncoderBlock>& block : blocks_)
    x = block(x, inputs, only_first && &block == &blocks_.back());
  return x;
}

std::vector<Setting> EncoderSettings(const EncoderOptions& options) {
  const std::vector<Setting::Value> types[] = {
      {"bert"}, {"roberta", "xlm-roberta"}, {"distilbert"}, {"vit"}};
  const bool is_distilbert = options.style == Style::kDistilbert;
  return {
      {options.style == Style::kVit ? "" : "architecture",
       {"model_type"},
       types[static_cast<int>(options.style)]},
      FixedSetting("is_decoder", false),
      FixedSetting("position_embedding_type", "absolute"),
      NumberSetting("heads", is_distilbert ? "n_heads" : "num_attention_heads",
                    options.heads, 12),
      NumberSetting("norm_epsilon", "layer_norm_eps", options.norm_epsilon,
                    1e-12),
      ActivationSetting(is_distilbert ? "activation" : "hidden_act",
                        options.activation, "gelu")};
}

}  // namespace sconce::internal::transformer
