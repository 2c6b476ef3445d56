#include "sconce/modules/metrics/inputs.h"

#include <string_view>

#include "absl/strings/str_join.h"
#include "sconce/modules/device/placement.h"

namespace sconce::internal {
namespace {

const at::Tensor& Needed(const TensorDict& tensors, std::string_view name,
                         std::string_view where) {
  const at::Tensor* const found = tensors.Find(name);
  TORCH_CHECK(found != nullptr && found->defined(), "needs \"", name, "\" in ",
              where,
              ", but finds only: ", absl::StrJoin(tensors.names(), ", "));
  return *found;
}

at::Tensor AsColumns(const at::Tensor& values) {
  return values.dim() == 1 ? values.unsqueeze(1) : values;
}

}  // namespace

std::int64_t ExpectClasses(const DataSpec& data) {
  TORCH_CHECK(data.num_classes > 0 || data.target_names.empty(),
              "needs classes or tokens, but the data's targets are quantities; "
              "use rmse, mae or r2");
  return data.num_classes > 0 ? data.num_classes : data.vocabulary_size;
}

std::int64_t ExpectOneClassEach(const DataSpec& data) {
  TORCH_CHECK(!data.multi_label,
              "needs one class for each sample, but the data is multi-label; "
              "use f1, precision, recall or auroc");
  return ExpectClasses(data);
}

void ExpectRegression(const DataSpec& data) {
  TORCH_CHECK(!data.target_names.empty() ||
                  (data.num_classes == 0 && data.vocabulary_size == 0),
              "needs quantities, but the data's targets are classes or tokens; "
              "use a metric such as accuracy or f1");
}

void ExpectTwoClasses(std::int64_t classes) {
  TORCH_CHECK(classes <= 2, "average: BINARY needs two classes, but there are ",
              classes, "; use MACRO, MICRO or WEIGHTED");
}

Decisions::Decisions(const EvaluatedBatch& evaluated)
    : logits(Needed(evaluated.outputs, "logits", "the model's outputs")) {
  // A model that masks or splits its input says what it was to predict.
  const at::Tensor& given =
      Needed(evaluated.outputs.contains("target") ? evaluated.outputs
                                                  : evaluated.batch,
             "target", "the batch");
  // An image's logits have their classes first, as in PyTorch.
  if (logits.dim() == 4 && given.dim() == 3 &&
      logits.sizes().slice(2) == given.sizes().slice(1)) {
    logits = logits.movedim(1, -1);
  }
  TORCH_CHECK(logits.dim() >= 2 && logits.size(-1) > 0 &&
                  logits.sizes().slice(0, logits.dim() - 1) == given.sizes(),
              "needs \"logits\" [N, C], [N, T, C] or [N, C, H, W] and "
              "\"target\" [N], [N, T] or [N, H, W], but they are ",
              logits.sizes(), " and ", given.sizes());
  TORCH_CHECK(!given.is_floating_point(),
              "needs whole numbers in \"target\", but it is ",
              given.scalar_type());
  logits = logits.flatten(0, -2);
  if (classes() == 1) logits = at::cat({at::zeros_like(logits), logits}, 1);
  target = given.flatten().to(logits.device(), at::kLong);
  counted = target >= 0;
  target = target.clamp_min(0);
  // Elsewhere the check would wait for the device.
  if (target.is_cpu() && target.numel() > 0) {
    const auto highest = target.max().item<std::int64_t>();
    TORCH_CHECK(highest < classes(), "a target is ", highest,
                ", but there are only ", classes(), " logits");
  }
}

LabelDecisions::LabelDecisions(const EvaluatedBatch& evaluated)
    : logits(Needed(evaluated.outputs, "logits", "the model's outputs")),
      applies(Needed(evaluated.batch, "target", "the batch")) {
  TORCH_CHECK(logits.dim() == 2 && logits.sizes() == applies.sizes(),
              "needs \"logits\" and \"target\" of one shape [N, C], but they "
              "are ",
              logits.sizes(), " and ", applies.sizes());
  applies = applies.to(logits.device()) > 0.5;
}

Residuals::Residuals(const EvaluatedBatch& evaluated) {
  const at::Tensor prediction =
      AsColumns(Needed(evaluated.outputs, "prediction", "the model's outputs"));
  const bool is_wide = evaluated.batch.contains(kFloat64Target);
  target = AsColumns(Needed(evaluated.batch,
                            is_wide ? kFloat64Target : "target", "the batch"));
  TORCH_CHECK(target.dim() == 2 && prediction.sizes() == target.sizes(),
              "needs \"prediction\" and \"target\" of one shape [N, K], but "
              "they are ",
              prediction.sizes(), " and ", target.sizes());
  target = target.to(prediction.device(), at::kDouble);
  error = prediction.to(at::kDouble) - target;
}

}  // namespace sconce::internal
