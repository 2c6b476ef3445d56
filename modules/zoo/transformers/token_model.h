// The bases of the language models.

#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_TOKEN_MODEL_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_TOKEN_MODEL_H_

#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/layers/attention.h"
#include "sconce/modules/layers/padding.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/loss/without_logits.h"
#include "sconce/modules/model.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/transformers/shared.pb.h"

namespace sconce::internal::transformer {

// A target that counts in neither the loss nor the metrics.
inline constexpr std::int64_t kIgnored = Criterion::kIgnored;

// The batch's "input" as int64. Throws unless it is [samples, length] token
// ids, which may be whole floats, as arrays give them.
at::Tensor TokensOf(const TensorDict& batch);

// An entry that is shaped like "input", or undefined if the batch lacks it.
at::Tensor OptionalPerToken(const TensorDict& batch, std::string_view name);

// 1 for each real token and 0 for padding, or undefined.
inline at::Tensor RealTokensOf(const TensorDict& batch) {
  return RealSteps(batch, batch.at("input").size(-1));
}

// Has cross-entropy over the last dimension of "logits" as its loss, and
// "accuracy" as its metric. Both are means over the entries of "target" that
// are not kIgnored. A "target" among the outputs stands in for the batch's. A
// head for whole sequences may also be multi-label, or regress.
class TokenModel : public Model,
                   public PublishedWeights,
                   public WithCriterion,
                   public MayOmitLogits {
 public:
  Loss ComputeLoss(const TensorDict& batch, const TensorDict& outputs) override;
  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override;

 protected:
  // Returns the "logits" that `head` makes of `states`. If they are many and
  // may be omitted, it returns the loss and the accuracy for `target`, taken in
  // chunks. `target` may be null.
  TensorDict HeadOutputs(const TensorFunction& head, std::int64_t vocabulary,
                         const at::Tensor& states, const at::Tensor* target);
};

// What goes along with the tokens through a decoder.
struct DecoderPass {
  // There are caches only without gradients.
  static constexpr bool kOwnsItsValues = true;

  at::Tensor real;
  // One for each layer, or none.
  std::span<KeyValueCache> caches;
  // While it lives, each layer that routes tokens adds its logits.
  std::weak_ptr<std::vector<at::Tensor>> router_logits;
  // If set, the decoder is given padded tokens, and returns packed states.
  std::shared_ptr<const Packing> packing;

  std::int64_t past() const { return caches.empty() ? 0 : caches[0].length(); }
  KeyValueCache* cache(std::size_t layer) const {
    return caches.empty() ? nullptr : &caches[layer];
  }
};

// A causal model without its head.
class Decoder : public Module {
 public:
  // Returns [samples, length, width].
  virtual at::Tensor forward(const at::Tensor& tokens,
                             const DecoderPass& pass) = 0;

  // [vocabulary, width].
  virtual at::Tensor token_embeddings() const = 0;
};

// A decoder under "lm_head", or under "score" if it classifies or regresses.
class CausalModel : public TokenModel,
                    public CustomPrediction,
                    public GeneratesTokens {
 public:
  TensorDict forward(const TensorDict& batch) override;

  // A language model gives "tokens": each prompt, and then what follows it.
  TensorDict Predict(const TensorDict& batch) override;

 protected:
  template <typename Config>
  CausalModel(const Config& config, const DataSpec& data,
              const std::string& decoder_name, std::shared_ptr<Decoder> decoder)
      : decoder_(AddChild(decoder_name, std::move(decoder))),
        layers_(config.layers()),
        vocabulary_(config.vocabulary_size()),
        context_(config.context()),
        generate_(config.generate()) {
    if constexpr (requires { config.pack(); }) packs_ = config.pack();
    if (config.has_padding_token()) padding_token_ = config.padding_token();
    AddHead(config.num_classes(), config.tie_embeddings());
    FitToData(*this, data, {"attention_mask", "lengths"});
  }

  // All but what is particular to a family.
  PublishedLayout CausalLayout(const std::string& decoder_name) const;

 private:
  void AddHead(std::int64_t classes, bool tied);
  // Returns nothing if padding has targets.
  std::optional<TensorDict> PackedLogits(const at::Tensor& tokens,
                                         const at::Tensor& real,
                                         const at::Tensor& target);
  at::Tensor Continuations(const at::Tensor& prompts);

  Child<Decoder> decoder_;
  Child<Projection> lm_head_;
  Child<torch::nn::LinearImpl> score_;
  std::int64_t layers_;
  std::int64_t vocabulary_;
  std::int64_t context_;
  GenerateConfig generate_;
  bool packs_ = false;
  std::optional<std::int64_t> padding_token_;
};

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_TOKEN_MODEL_H_
