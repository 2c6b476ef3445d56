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
  const bool packs = packs_ && pass.real.defined() && batch.contains("target");
  if (packs && !score_) {
    if (std::optional<TensorDict> outputs =
            PackedLogits(tokens, pass.real, OptionalPerToken(batch, "target")))
      return *std::move(outputs);
  }
  if (score_ && padding_token_.has_value()) {
    // As in Transformers, a sequence ends at its last token that is not this
    // one.
    const at::Tensor real = pass.real.defined()
                                ? pass.real.ne(0)
                                : at::ones_like(tokens, at::kBool);
    pass.real =
        real &
        (real & tokens.ne(*padding_token_)).flip(1).cumsum(1).flip(1).gt(0);
  }
  // Padding before a sequence would shift its positions.
  std::optional<PaddingLast> padding;
  if (score_ && pass.real.defined()) {
    tokens = padding.emplace(pass.real).Apply(tokens);
    pass.real = padding->real();
  }
  std::optional<Packing> packing;
  if (packs && score_) pass.packing = &packing.emplace(pass.real);
  at::Tensor states = decoder_(tokens, pass);
  if (packing) states = packing->Unpack(states);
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

std::optional<TensorDict> CausalModel::PackedLogits(const at::Tensor& tokens,
                                                    const at::Tensor& real,
                                                    const at::Tensor& target) {
  const Packing packing(real);
  const at::Tensor packed = packing.Pack(target);
  const at::Tensor counted = packed.ne(kIgnored).flatten().nonzero().squeeze(1);
  if (counted.numel() == 0 ||
      counted.numel() != target.ne(kIgnored).sum().item<std::int64_t>())
    return std::nullopt;
  const at::Tensor states =
      decoder_(tokens, DecoderPass{.real = real, .packing = &packing});
  return TensorDict{{"logits", lm_head_(states.index_select(1, counted))},
                    {"target", packed.index_select(1, counted)}};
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
  return Generate(prompts, prompts, generate_, next_logits, token_listener())
      .slice(1, prompts.size(1));
}

PublishedLayout CausalModel::CausalLayout(
    const std::string& decoder_name) const {
  PublishedLayout layout = {.renames = {{"*", decoder_name + ".*"}},
                            .ignored = {"lm_head.weight", "score.weight"},
                            .replaceable_heads = {"score"}};
  if (score_)
    layout.settings = {{"padding_token",
                        {"pad_token_id"},
                        {static_cast<double>(padding_token_.value_or(-1))}}};
  return layout;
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
