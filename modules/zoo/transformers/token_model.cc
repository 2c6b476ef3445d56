#include "sconce/modules/zoo/transformers/token_model.h"

#include <ATen/ATen.h>

#include <optional>

#include "sconce/modules/zoo/transformers/generate.h"

namespace sconce::internal::transformer {
namespace {

at::Tensor TargetOf(const TensorDict& batch, const TensorDict& outputs) {
  const at::Tensor& target =
      (outputs.contains("target") ? outputs : batch).at("target");
  const at::Tensor& logits = outputs.at("logits");
  const at::IntArrayRef shape = logits.sizes().slice(0, logits.dim() - 1);
  TORCH_CHECK(target.sizes() == shape, "the batch's \"target\" has the shape ",
              target.sizes(), ", but the model's head needs ", shape);
  return target;
}

}  // namespace

at::Tensor TokensOf(const TensorDict& batch) {
  const at::Tensor& given = batch.at("input");
  at::Tensor tokens = given.to(at::kLong);
  TORCH_CHECK(given.dim() == 2 && (!given.is_floating_point() ||
                                   tokens.eq(given).all().item<bool>()),
              "the batch's \"input\" must be [samples, length] int64 token "
              "ids, or whole numbers, but it is ",
              given.sizes(), " ", given.scalar_type());
  return tokens;
}

at::Tensor OptionalPerToken(const TensorDict& batch, std::string_view name) {
  const at::Tensor* const found = batch.Find(name);
  if (found == nullptr) return {};
  TORCH_CHECK(found->sizes() == batch.at("input").sizes(), "the batch's \"",
              name, "\" has the shape ", found->sizes(), ", but \"input\" has ",
              batch.at("input").sizes());
  return *found;
}

Loss TokenModel::ComputeLoss(const TensorDict& batch,
                             const TensorDict& outputs) {
  if (criterion().regresses())
    return criterion().RegressionLoss(batch, outputs);
  const at::Tensor& logits = outputs.at("logits");
  if (criterion().is_multi_label()) {
    return criterion().ClassLoss(logits, batch.at("target"));
  }
  return criterion().ClassLoss(logits.flatten(0, -2),
                               TargetOf(batch, outputs).flatten());
}

TensorDict TokenModel::ComputeMetrics(const TensorDict& batch,
                                      const TensorDict& outputs) {
  if (criterion().regresses()) return {};
  const at::Tensor target = criterion().is_multi_label()
                                ? batch.at("target")
                                : TargetOf(batch, outputs).flatten();
  return {{"accuracy",
           criterion().Accuracy(outputs.at("logits").flatten(0, -2), target)}};
}

TensorDict CausalModel::forward(const TensorDict& batch) {
  at::Tensor tokens = TokensOf(batch);
  std::vector<at::Tensor> router_logits;
  DecoderPass pass = {.real = RealTokensOf(batch),
                      .router_logits = &router_logits};
  // Padding before a sequence would shift its positions.
  std::optional<PaddingLast> padding;
  if (score_ && pass.real.defined()) {
    tokens = padding.emplace(pass.real).Apply(tokens);
    pass.real = padding->real();
  }
  const at::Tensor states = decoder_(tokens, pass);
  TensorDict outputs = criterion().Outputs(
      score_ ? score_(padding ? padding->LastOf(states) : states.select(1, -1))
             : lm_head_(states));
  if (router_logits.empty()) return outputs;
  if (padding) {
    for (at::Tensor& logits : router_logits) logits = padding->Undo(logits);
  }
  outputs.Set("router_logits", at::stack(router_logits, 1));
  return outputs;
}

TensorDict CausalModel::Predict(const TensorDict& batch) {
  // The first output is the head's.
  if (score_) return {*forward(batch).begin()};
  const at::Tensor prompts = TokensOf(batch);
  const at::Tensor added = ForUnpaddedRows(
      prompts, RealTokensOf(batch),
      [this](const at::Tensor& rows) { return Continuations(rows); });
  return {{"tokens", at::cat({prompts, added}, 1)}};
}

at::Tensor CausalModel::Continuations(const at::Tensor& prompts) {
  const at::NoGradGuard no_grad;
  std::vector<KeyValueCache> caches(layers_);
  const auto next_logits = [&](const at::Tensor& tokens) {
    // Once the window slides, all of its states change, so none can be cached.
    const bool slides = tokens.size(1) > context_;
    DecoderPass pass;
    if (!slides) pass.caches = caches;
    const at::Tensor unread = tokens.slice(1, slides ? -context_ : pass.past());
    return lm_head_(decoder_(unread, pass).select(1, -1));
  };
  return Generate(prompts, prompts, generate_, next_logits)
      .slice(1, prompts.size(1));
}

PublishedLayout CausalModel::CausalLayout(const std::string& decoder_name) {
  return {.renames = {{"*", decoder_name + ".*"}},
          .ignored = {"lm_head.weight", "score.weight"},
          .replaceable_heads = {"score"}};
}

void CausalModel::AddHead(std::int64_t classes, bool tied) {
  const at::Tensor embeddings = decoder_->token_embeddings();
  if (classes > 0) {
    score_ = AddChild(
        "score", NormalLinear(embeddings.size(1), classes, /*bias=*/false));
  } else {
    lm_head_ = AddChild(
        "lm_head", std::make_shared<Projection>(
                       tied ? embeddings : NormalTensor(embeddings.sizes())));
  }
}

}  // namespace sconce::internal::transformer
