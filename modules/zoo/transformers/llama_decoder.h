// All of Llama but its feed-forward layer, which Mixtral has another of.

#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_LLAMA_DECODER_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_LLAMA_DECODER_H_

#include <torch/nn/modules/embedding.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/shared.pb.h"
#include "sconce/modules/zoo/transformers/token_model.h"

namespace sconce::internal::transformer {

struct LlamaOptions {
  using FeedForward =
      std::function<at::Tensor(const at::Tensor&, const DecoderPass&)>;

  int layers = 0;
  std::int64_t vocabulary_size = 0;
  AttentionOptions attention;
  double norm_epsilon = 0;
  double rope_theta = 0;
  // It has no factor if there is no scaling.
  RopeScalingConfig rope_scaling;
  std::int64_t sliding_window = 0;
  std::optional<std::int64_t> padding_token;
  // Adds a block's feed-forward layer to it, and returns how to call that.
  std::function<FeedForward(Module& block)> add_feed_forward;
};

// Completes a LlamaConfig or a MixtralConfig.
template <typename Config>
Config CompletedLlama(const Config& given, std::string_view preset,
                      const DataSpec& data) {
  Config config = CompletedForTokens(given, preset, data);
  CompleteCausalHead(config, data);
  CheckToken("padding_token", config.padding_token(), config.vocabulary_size());
  if (!config.has_key_value_heads()) config.set_key_value_heads(config.heads());
  if (!config.has_head_width()) {
    config.set_head_width(HeadWidth(config.width(), config.heads()));
  }
  if (!config.has_feed_forward_width()) {
    config.set_feed_forward_width(3 * config.width());
  }
  return config;
}

// All but `add_feed_forward`, from a completed config.
template <typename Config>
LlamaOptions LlamaOptionsOf(const Config& config) {
  return {.layers = config.layers(),
          .vocabulary_size = config.vocabulary_size(),
          .attention = {.projections =
                            {{{"q_proj"}, {"k_proj"}, {"v_proj"}, {"o_proj"}}},
                        .width = config.width(),
                        .heads = config.heads(),
                        .key_value_heads = config.key_value_heads(),
                        .head_width = config.head_width(),
                        .bias = false,
                        .dropout = config.attention_dropout()},
          .norm_epsilon = config.norm_epsilon(),
          .rope_theta = config.rope_theta(),
          .rope_scaling = config.rope_scaling(),
          .sliding_window = config.sliding_window(),
          .padding_token = config.has_padding_token()
                               ? std::optional(config.padding_token())
                               : std::nullopt};
}

// What a family's Transformers config has by default.
struct LlamaDefaults {
  double norm_epsilon = 0;
  double rope_theta = 0;
};

// Adds what published Llamas and Mixtrals have in common.
void AddLlamaLayout(const LlamaOptions& options, const LlamaDefaults& implied,
                    PublishedLayout& layout);

std::shared_ptr<Decoder> MakeLlamaDecoder(const LlamaOptions& options);

// down(silu(gate(x)) * up(x)).
class GatedMlp : public Module {
 public:
  struct Names {
    const char* gate;
    const char* up;
    const char* down;
  };

  GatedMlp(const Names& names, std::int64_t width, std::int64_t inner_width);

  at::Tensor forward(const at::Tensor& x);

 private:
  Child<torch::nn::LinearImpl> gate_;
  Child<torch::nn::LinearImpl> up_;
  Child<torch::nn::LinearImpl> down_;
};

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_LLAMA_DECODER_H_
