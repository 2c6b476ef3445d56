#include "sconce/modules/zoo/transformers/token_model.h"

#include <ATen/ATen.h>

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

// The state of each row's last real token.
at::Tensor LastStates(const at::Tensor& states, const at::Tensor& real) {
  if (!real.defined()) return states.select(1, -1);
  const at::TensorOptions indices = real.options().dtype(at::kLong);
  const at::Tensor last =
      (real.ne(0) * at::arange(real.size(1), indices)).argmax(1);
  return states.index({at::arange(real.size(0), indices), last});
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
  const at::Tensor target = TargetOf(batch, outputs).flatten();
  const at::Tensor logits = outputs.at("logits").flatten(0, -2);
  const at::Tensor count = target.ne(kIgnored).sum();
  // A sum, since the mean over no targets is NaN.
  const at::Tensor sum =
      at::cross_entropy_loss(logits.to(AtLeastFloat(logits.scalar_type())),
                             target, {}, at::Reduction::Sum, kIgnored);
  return {.value = sum / count.clamp_min(1), .weight = count};
}

TensorDict TokenModel::ComputeMetrics(const TensorDict& batch,
                                      const TensorDict& outputs) {
  const at::Tensor target = TargetOf(batch, outputs);
  const at::Tensor right = outputs.at("logits").argmax(-1).eq(target);
  return {{"accuracy",
           right.sum(at::kDouble) / target.ne(kIgnored).sum().clamp_min(1)}};
}

TensorDict CausalModel::forward(const TensorDict& batch) {
  std::vector<at::Tensor> router_logits;
  const DecoderPass pass = {.real = RealTokensOf(batch),
                            .router_logits = &router_logits};
  const at::Tensor states = decoder_(TokensOf(batch), pass);
  TensorDict outputs = {{"logits", score_
                                       ? score_(LastStates(states, pass.real))
                                       : lm_head_(states)}};
  if (!router_logits.empty()) {
    outputs.Set("router_logits", at::stack(router_logits, 1));
  }
  return outputs;
}

TensorDict CausalModel::Predict(const TensorDict& batch) {
  if (score_) return {{"logits", forward(batch).at("logits")}};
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
