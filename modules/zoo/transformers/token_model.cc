#include "sconce/modules/zoo/transformers/token_model.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <optional>

#include "sconce/modules/recompute/chunked_sum.h"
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

// Returns how many steps all samples start with, as they do with a system
// prompt, before any token counts. Under a causal mask those have the same
// states.
std::int64_t SharedSteps(const at::Tensor& tokens, const at::Tensor& real,
                         const at::Tensor& target) {
  const at::Tensor is_alike =
      (tokens.eq(tokens[0]) & real.ne(0) & target.eq(kIgnored)).all(0);
  const auto steps = is_alike.cumprod(0).sum().item<std::int64_t>();
  // Attention takes copies, which a saving of under a fortieth does not repay.
  return 40 * steps * (tokens.size(0) - 1) >= tokens.numel() ? steps : 0;
}

bool HasTaps(torch::nn::Module& module) {
  const ModuleRecords* const records = RecordsOf(&module);
  return (records != nullptr &&
          std::ranges::any_of(records->slots,
                              [](const auto& slot) {
                                return !slot.second->tap_point->idle();
                              })) ||
         std::ranges::any_of(module.children(),
                             [](const auto& child) { return HasTaps(*child); });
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

TensorDict TokenModel::HeadOutputs(const TensorFunction& head,
                                   std::int64_t vocabulary,
                                   const at::Tensor& states,
                                   const at::Tensor* target) {
  // Each chunk adds to the gradient of the whole head, which fewer rows would
  // not repay.
  constexpr std::int64_t kLeastRows = 256;
  constexpr std::int64_t kMostLogits = 1 << 24;
  const std::int64_t rows = std::max(kLeastRows, kMostLogits / vocabulary);
  if (!may_omit_logits() || target == nullptr || target->numel() <= rows ||
      target->sizes() != states.sizes().slice(0, 2) || HasTaps(*this))
    return {{"logits", head(states)}};
  at::Tensor inputs = states.flatten(0, 1);
  at::Tensor wanted = target->flatten();
  // A GPU would have to be waited for.
  if (wanted.is_cpu()) {
    const at::Tensor counted = wanted.ne(kIgnored).nonzero().squeeze(1);
    if (counted.numel() > 0 && counted.numel() < wanted.numel()) {
      inputs = inputs.index_select(0, counted);
      wanted = wanted.index_select(0, counted);
    }
  }
  const std::int64_t count = (wanted.numel() + rows - 1) / rows;
  const std::vector<at::Tensor> chunks = inputs.chunk(count);
  const std::vector<at::Tensor> targets = wanted.chunk(count);
  TensorDict sums;
  const auto add = [&](const char* name, const at::Tensor& value) {
    sums.Set(name, sums.contains(name) ? sums.at(name) + value : value);
  };
  const at::Tensor sum = ChunkedSum(chunks.size(), [&](std::size_t i) {
    const at::Tensor logits = head(chunks[i]);
    const Loss loss = criterion().ClassLoss(logits, targets[i]);
    const at::Tensor& tokens = loss.count.defined() ? loss.count : loss.weight;
    add("weight", loss.weight);
    add("count", tokens);
    if (loss.cross_entropy.defined())
      add("cross_entropy", loss.cross_entropy * tokens);
    if (!is_training())
      add("accuracy", criterion().Accuracy(logits, targets[i]) * tokens);
    return loss.value * loss.weight;
  });
  for (const char* const mean : {"cross_entropy", "accuracy"}) {
    if (sums.contains(mean))
      sums.Set(mean, sums.at(mean) / sums.at("count").clamp_min(1));
  }
  const at::Tensor weight = sums.at("weight");
  sums.Set("loss", sum / weight.masked_fill(weight == 0, 1));
  return sums;
}

Loss TokenModel::ComputeLoss(const TensorDict& batch,
                             const TensorDict& outputs) {
  if (outputs.contains("loss")) {
    const at::Tensor* const plain = outputs.Find("cross_entropy");
    return {.value = outputs.at("loss"),
            .weight = outputs.at("weight"),
            .count = outputs.at("count"),
            .cross_entropy = plain != nullptr ? *plain : at::Tensor()};
  }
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
  if (outputs.contains("loss")) return {{"accuracy", outputs.at("accuracy")}};
  const at::Tensor target = criterion().is_multi_label()
                                ? batch.at("target")
                                : TargetOf(batch, outputs).flatten();
  return {{"accuracy",
           criterion().Accuracy(outputs.at("logits").flatten(0, -2), target)}};
}

TensorDict CausalModel::forward(const TensorDict& batch) {
  at::Tensor tokens = TokensOf(batch);
  const auto router_logits = std::make_shared<std::vector<at::Tensor>>();
  DecoderPass pass = {.real = RealTokensOf(batch),
                      .router_logits = router_logits};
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
  if (packs && score_) pass.packing = std::make_shared<Packing>(pass.real);
  at::Tensor states = decoder_(tokens, pass);
  if (pass.packing) states = pass.packing->Unpack(states);
  TensorDict outputs =
      score_ ? criterion().Outputs(score_(padding ? padding->LastOf(states)
                                                  : states.select(1, -1)))
             : HeadOutputs(lm_head_, vocabulary_, states, batch.Find("target"));
  if (router_logits->empty()) return outputs;
  if (padding) {
    for (at::Tensor& logits : *router_logits) logits = padding->Undo(logits);
  }
  outputs.Set("router_logits", at::stack(*router_logits, 1));
  return outputs;
}

std::optional<TensorDict> CausalModel::PackedLogits(const at::Tensor& tokens,
                                                    const at::Tensor& real,
                                                    const at::Tensor& target) {
  const auto packing =
      std::make_shared<Packing>(real, SharedSteps(tokens, real, target));
  const at::Tensor packed = packing->Pack(target);
  const at::Tensor counted = packed.ne(kIgnored).flatten().nonzero().squeeze(1);
  if (counted.numel() == 0 ||
      counted.numel() != target.ne(kIgnored).sum().item<std::int64_t>())
    return std::nullopt;
  const at::Tensor states =
      decoder_(tokens, DecoderPass{.real = real, .packing = packing});
  const at::Tensor wanted = packed.index_select(1, counted);
  TensorDict outputs = HeadOutputs(lm_head_, vocabulary_,
                                   states.index_select(1, counted), &wanted);
  outputs.Set("target", wanted);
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
