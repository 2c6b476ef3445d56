#include "sconce/modules/zoo/transformers/llama_decoder.h"

#include <ATen/ATen.h>

#include <numbers>

#include "sconce/modules/kernels/activations.h"

namespace sconce::internal::transformer {
namespace {

std::shared_ptr<Norm> MakeNorm(const LlamaOptions& options) {
  return std::make_shared<Norm>(options.attention.width, options.norm_epsilon,
                                Norm::Kind::kRms);
}

class LlamaBlock : public Module {
 public:
  explicit LlamaBlock(const LlamaOptions& options)
      : attention_(AddChild("self_attn",
                            std::make_shared<Attention>(options.attention))),
        feed_forward_(options.add_feed_forward(*this)),
        attention_norm_(AddChild("input_layernorm", MakeNorm(options))),
        feed_forward_norm_(
            AddChild("post_attention_layernorm", MakeNorm(options))) {}

  at::Tensor forward(const at::Tensor& input, const AttentionInputs& inputs,
                     const DecoderPass& pass) {
    const at::Tensor x = input + attention_(attention_norm_(input), inputs);
    return x + feed_forward_(feed_forward_norm_(x), pass);
  }

 private:
  Child<Attention> attention_;
  LlamaOptions::FeedForward feed_forward_;
  Child<Norm> attention_norm_;
  Child<Norm> feed_forward_norm_;
};

class LlamaDecoder : public Decoder {
 public:
  explicit LlamaDecoder(const LlamaOptions& options)
      : tokens_(AddChild(
            "embed_tokens",
            NormalEmbedding(options.vocabulary_size, options.attention.width))),
        blocks_(
            AddBlocks<LlamaBlock>(*this, "layers", options.layers, options)),
        norm_(AddChild("norm", MakeNorm(options))),
        options_(options) {
    tokens_->options.padding_idx(options.padding_token);
  }

  at::Tensor forward(const at::Tensor& tokens,
                     const DecoderPass& pass) override {
    at::Tensor x =
        tokens_(pass.packing != nullptr ? pass.packing->Pack(tokens) : tokens);
    const auto rotation = std::make_shared<Rotation>(
        Frequencies(x.options().dtype(AtLeastFloat(x.scalar_type()))),
        pass.packing != nullptr
            ? pass.packing->positions()
            : at::arange(pass.past(), pass.past() + tokens.size(1),
                         tokens.options()));
    AttentionInputs inputs = {.mask = CausalMask(tokens, pass.real, pass.past(),
                                                 options_.sliding_window),
                              .rotation = rotation,
                              .packing = pass.packing};
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      inputs.cache = pass.cache(i);
      x = blocks_[i](x, inputs, pass);
    }
    return norm_(x);
  }

  at::Tensor token_embeddings() const override { return tokens_->weight; }

 private:
  // Not a buffer, which a cast to 16 bits would ruin.
  at::Tensor Frequencies(const at::TensorOptions& like) const {
    const std::int64_t width = options_.attention.head_width;
    at::Tensor plain =
        at::pow(options_.rope_theta, at::arange(0, width, 2, like) / width)
            .reciprocal();
    const RopeScalingConfig& scaling = options_.rope_scaling;
    if (!scaling.has_factor()) return plain;
    const at::Tensor turns =
        plain * (scaling.original_context() / (2 * std::numbers::pi));
    const double low = scaling.low_frequency_factor();
    const at::Tensor kept =
        ((turns - low) / (scaling.high_frequency_factor() - low)).clamp(0, 1);
    return at::lerp(plain / scaling.factor(), plain, kept);
  }

  Child<torch::nn::EmbeddingImpl> tokens_;
  std::vector<Child<LlamaBlock>> blocks_;
  Child<Norm> norm_;
  LlamaOptions options_;
};

// Transformers 5 moved these from rope_scaling to rope_parameters.
Setting RopeSetting(const std::string& field, const std::string& key,
                    Setting::Value value) {
  return {field,
          {"rope_parameters." + key, "rope_scaling." + key},
          {std::move(value)}};
}

void AddRopeSettings(const RopeScalingConfig& scaling,
                     std::vector<Setting>& settings) {
  Setting type = RopeSetting("rope_scaling, for llama3 only", "rope_type",
                             scaling.has_factor() ? "llama3" : "default");
  type.keys.emplace_back("rope_scaling.type");
  type.implied = "default";
  settings.push_back(type);
  if (!scaling.has_factor()) return;
  const auto add = [&](const std::string& field, const char* key,
                       double value) {
    settings.push_back(RopeSetting("rope_scaling." + field, key, value));
  };
  add("factor", "factor", scaling.factor());
  add("low_frequency_factor", "low_freq_factor",
      scaling.low_frequency_factor());
  add("high_frequency_factor", "high_freq_factor",
      scaling.high_frequency_factor());
  add("original_context", "original_max_position_embeddings",
      scaling.original_context());
}

}  // namespace

void AddLlamaLayout(const LlamaOptions& options, const LlamaDefaults& implied,
                    PublishedLayout& layout) {
  layout.ignored.emplace_back("*.rotary_emb.inv_freq");
  layout.settings.insert(
      layout.settings.end(),
      {FixedSetting("hidden_act", "silu"),
       // With the shapes, it fixes the other heads and their width.
       NumberSetting("heads", "num_attention_heads", options.attention.heads,
                     32),
       NumberSetting("norm_epsilon", "rms_norm_eps", options.norm_epsilon,
                     implied.norm_epsilon),
       FixedSetting("use_sliding_window", false),
       FixedSetting("partial_rotary_factor", 1.0),
       FixedSetting("rope_parameters.partial_rotary_factor", 1.0),
       {"rope_theta",
        {"rope_parameters.rope_theta", "rope_theta"},
        {options.rope_theta},
        implied.rope_theta}});
  // Qwen's files name a window that they do not use.
  for (const std::string type : {"llama", "mistral", "mixtral"}) {
    Setting& window = layout.settings.emplace_back(
        NumberSetting("sliding_window", "sliding_window",
                      options.sliding_window, type == "mistral" ? 4096 : 0));
    window.model_type = type;
    window.if_null = 0.0;
  }
  AddRopeSettings(options.rope_scaling, layout.settings);
}

std::shared_ptr<Decoder> MakeLlamaDecoder(const LlamaOptions& options) {
  TORCH_CHECK(options.attention.head_width % 2 == 0,
              "rotary positions need an even head_width, but it is ",
              options.attention.head_width);
  TORCH_CHECK(options.rope_scaling.high_frequency_factor() >
                  options.rope_scaling.low_frequency_factor(),
              "rope_scaling.high_frequency_factor must be above "
              "low_frequency_factor");
  return std::make_shared<LlamaDecoder>(options);
}

GatedMlp::GatedMlp(const Names& names, std::int64_t width,
                   std::int64_t inner_width)
    : gate_(AddChild(names.gate, NormalLinear(width, inner_width, false))),
      up_(AddChild(names.up, NormalLinear(width, inner_width, false))),
      down_(AddChild(names.down, NormalLinear(inner_width, width, false))) {}

at::Tensor GatedMlp::forward(const at::Tensor& x) {
  const at::Tensor gate = gate_(x);
  return down_(kernels::GatedSilu(gate, up_(x)));
}

}  // namespace sconce::internal::transformer
