#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/generate.h"
#include "sconce/modules/zoo/transformers/t5.pb.h"
#include "sconce/modules/zoo/transformers/t5_stack.h"
#include "sconce/modules/zoo/transformers/token_model.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

std::string PresetText(T5Config::Preset preset) {
  const std::string first = "vocabulary_size: 32128 tie_embeddings: true ";
  const std::string flan =
      "vocabulary_size: 32128 head_width: 64 feed_forward: GATED_GELU ";
  switch (preset) {
    case T5Config::SMALL:
      return first + "layers: 6 width: 512 heads: 8";
    case T5Config::BASE:
      return first + "layers: 12 width: 768 heads: 12";
    case T5Config::LARGE:
      return first + "layers: 24 width: 1024 heads: 16";
    case T5Config::FLAN_SMALL:
      return flan + "layers: 8 width: 512 heads: 6 feed_forward_width: 1024";
    case T5Config::FLAN_BASE:
      return flan + "layers: 12 width: 768 heads: 12 feed_forward_width: 2048";
    default:
      return "layers: 2 width: 128 heads: 4 tie_embeddings: true";
  }
}

T5Config Completed(const T5Config& given, const DataSpec& data) {
  T5Config config = CompletedForTokens(given, PresetText(given.preset()), data);
  CompleteClassicBlock(config);
  if (!config.has_decoder_layers()) config.set_decoder_layers(config.layers());
  if (!config.has_head_width()) {
    config.set_head_width(HeadWidth(config.width(), config.heads()));
  }
  if (!config.has_scale_outputs())
    config.set_scale_outputs(config.tie_embeddings());
  if (!config.has_prefix_fraction() && data.vocabulary_size > 0 &&
      !data.has_labelled_tokens() && data.target_shape.empty()) {
    // Given all of a sample, the encoder would read the targets.
    config.set_prefix_fraction(0.5);
  }
  WarnOfUnreadInputs(data, {"attention_mask", "lengths", "decoder_input"});
  CheckToken("start_token", config.start_token(), config.vocabulary_size());
  return config;
}

class T5 : public TokenModel, public CustomPrediction, public GeneratesTokens {
 public:
  using Config = T5Config;

  T5(const Config& config, const DataSpec& data)
      : config_(Completed(config, data)),
        tokens_(AddChild("shared", NormalEmbedding(config_.vocabulary_size(),
                                                   config_.width(), 1))),
        encoder_(AddChild("encoder", std::make_shared<T5Stack>(
                                         config_, T5Stack::Side::kEncoder))),
        decoder_(AddChild("decoder", std::make_shared<T5Stack>(
                                         config_, T5Stack::Side::kDecoder))),
        lm_head_(AddChild(
            "lm_head", std::make_shared<Projection>(
                           config_.tie_embeddings()
                               ? tokens_->weight
                               : NormalTensor(tokens_->weight.sizes(), 1)))) {}

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor tokens = TokensOf(batch);
    const at::Tensor real = RealTokensOf(batch);
    if (const at::Tensor* const given = batch.Find("decoder_input")) {
      return Outputs(*given, Encode(tokens, real), batch.Find("target"));
    }
    if (!batch.contains("target")) {
      return Outputs(Starts(tokens), Encode(tokens, real), nullptr);
    }
    if (config_.prefix_fraction() == 0) {
      return Outputs(Before(batch.at("target")), Encode(tokens, real),
                     batch.Find("target"));
    }
    const std::int64_t prefix = std::max<std::int64_t>(
        std::llround(config_.prefix_fraction() * tokens.size(1)), 1);
    const at::Tensor rest =
        OptionalPerToken(batch, "target").slice(1, prefix - 1);
    const T5Pass pass =
        Encode(tokens.slice(1, 0, prefix),
               real.defined() ? real.slice(1, 0, prefix) : real);
    TensorDict outputs = Outputs(Before(rest), pass, &rest);
    outputs.Set("target", rest);
    return outputs;
  }

  // Gives "tokens": what the decoder writes after its start token.
  TensorDict Predict(const TensorDict& batch) override {
    return {{"tokens", ForUnpaddedRows(TokensOf(batch), RealTokensOf(batch),
                                       [this](const at::Tensor& rows) {
                                         return Answers(rows);
                                       })}};
  }

  PublishedLayout published_layout() const override {
    const bool is_gated = config_.feed_forward() == Config::GATED_GELU;
    return {.renames = {{"encoder.embed_tokens.*", "shared.*"},
                        {"decoder.embed_tokens.*", "shared.*"}},
            .ignored = {"*.embed_tokens.weight",
                        "*.EncDecAttention.relative_attention_bias.weight"},
            .settings = {
                {"", {"model_type"}, {"t5", "mt5"}},
                {"feed_forward",
                 {"feed_forward_proj"},
                 {is_gated ? "gated-gelu" : "relu"}},
                {"scale_outputs",
                 {"scale_decoder_outputs", "tie_word_embeddings"},
                 {config_.scale_outputs()},
                 true,
                 "t5"},
                // mT5 never scales, whatever its file says of ties.
                {"scale_outputs",
                 {"scaling"},
                 {config_.scale_outputs()},
                 false,
                 "mt5"},
                {"",
                 {"dense_act_fn"},
                 is_gated ? std::vector<Setting::Value>{"gelu_new",
                                                        "gelu_pytorch_tanh"}
                          : std::vector<Setting::Value>{"relu"}},
                {"start_token",
                 {"decoder_start_token_id"},
                 {static_cast<double>(config_.start_token())}},
                NumberSetting("max_distance", "relative_attention_max_distance",
                              config_.max_distance(), 128),
                NumberSetting("norm_epsilon", "layer_norm_epsilon",
                              config_.norm_epsilon(), 1e-6)}};
  }

 private:
  at::Tensor Starts(const at::Tensor& rows) const {
    return rows.new_full({rows.size(0), 1}, config_.start_token());
  }

  // What the decoder reads to predict each of `target`.
  at::Tensor Before(const at::Tensor& target) const {
    TORCH_CHECK(target.dim() == 2,
                "the batch's \"target\" must be [samples, length], but it is ",
                target.sizes());
    const at::Tensor earlier =
        at::cat({Starts(target), target.slice(1, 0, -1)}, 1);
    return earlier.masked_fill(earlier == kIgnored, config_.start_token());
  }

  T5Pass Encode(const at::Tensor& tokens, const at::Tensor& real) {
    return {.real = real,
            .memory = encoder_(tokens_(tokens), T5Pass{.real = real})};
  }

  at::Tensor Decode(const at::Tensor& tokens, const T5Pass& pass) {
    const at::Tensor states = decoder_(tokens_(tokens), pass);
    return config_.scale_outputs() ? states / std::sqrt(config_.width())
                                   : states;
  }

  TensorDict Outputs(const at::Tensor& tokens, const T5Pass& pass,
                     const at::Tensor* target) {
    return HeadOutputs(lm_head_, config_.vocabulary_size(),
                       Decode(tokens, pass), target);
  }

  at::Tensor Answers(const at::Tensor& prompts) {
    const at::NoGradGuard no_grad;
    TORCH_CHECK(prompts.size(1) > 0, "a prompt needs at least one token");
    std::vector<T5Caches> caches(config_.decoder_layers());
    T5Pass pass = Encode(prompts, {});
    pass.caches = caches;
    const auto next_logits = [&](const at::Tensor& tokens) {
      return lm_head_(Decode(tokens.slice(1, -1), pass)).squeeze(1);
    };
    const auto listener = [&](const at::Tensor& tokens) {
      if (token_listener()) token_listener()(tokens.slice(1, 1));
    };
    return Generate(Starts(prompts), prompts, config_.generate(), next_logits,
                    listener)
        .slice(1, 1);
  }

  Config config_;
  Child<torch::nn::EmbeddingImpl> tokens_;
  Child<T5Stack> encoder_;
  Child<T5Stack> decoder_;
  Child<Projection> lm_head_;
};
SCONCE_REGISTER(Model, T5);

}  // namespace
}  // namespace sconce::internal::transformer
