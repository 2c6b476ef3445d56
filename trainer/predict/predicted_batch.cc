#include "sconce/trainer/predict/predicted_batch.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce::internal {
namespace {

using Kind = PredictedBatch::Kind;

at::Tensor Plain(const at::Tensor& output) {
  at::Tensor values = output.to_dense().cpu();
  if (values.is_complex()) values = at::view_as_real(values.resolve_conj());
  if (!values.is_floating_point()) return values.to(at::kLong).contiguous();
  if (values.scalar_type() != at::kDouble) values = values.to(at::kFloat);
  return values.contiguous();
}

bool HoldsClasses(const DataSpec& spec, const TensorDict& outputs) {
  const at::Tensor* const logits = outputs.Find("logits");
  return spec.num_classes > 0 && logits != nullptr && logits->dim() == 2 &&
         logits->size(1) >= spec.num_classes;
}

// A class without a name goes by its number.
void InterpretClasses(const TensorDict& rows, const DataSpec& spec,
                      PredictedBatch& batch) {
  const at::Tensor probabilities = Plain(rows.at("probabilities"));
  batch.kind = Kind::kClasses;
  batch.numbers.Set("probabilities", probabilities);
  batch.labels = spec.class_names;
  while (std::ssize(batch.labels) < probabilities.size(1)) {
    batch.labels.push_back(absl::StrCat(batch.labels.size()));
  }
  const at::Tensor classes = Plain(rows.at("class"));
  for (const std::int64_t index :
       at::IntArrayRef(classes.const_data_ptr<std::int64_t>(), batch.size)) {
    batch.texts.push_back(index < 0 ? "" : batch.labels[index]);
  }
}

void InterpretTargets(const at::Tensor& prediction, const DataSpec& spec,
                      PredictedBatch& batch) {
  const at::Tensor values = Plain(prediction).reshape({batch.size, -1});
  if (values.size(1) != std::ssize(spec.target_names)) {
    batch.numbers.Set("prediction", Plain(prediction));
    return;
  }
  batch.kind = Kind::kTargets;
  batch.numbers.Set("prediction", values);
  batch.labels = spec.target_names;
}

void InterpretTokens(const at::Tensor& tokens, const NewInputs& inputs,
                     PredictedBatch& batch) {
  batch.kind = Kind::kText;
  batch.numbers.Set("tokens", Plain(tokens));
  for (const at::Tensor& row : batch.numbers.at("tokens").unbind()) {
    batch.texts.push_back(inputs.TextOf(row));
  }
}

}  // namespace

void AddClasses(const DataSpec& spec, TensorDict& outputs) {
  if (!HoldsClasses(spec, outputs)) return;
  const at::Tensor logits = outputs.at("logits");
  const at::Tensor probabilities =
      logits.softmax(1, at::promote_types(logits.scalar_type(), at::kFloat));
  outputs.Set("probabilities", probabilities);
  outputs.Set("class",
              logits.argmax(1).masked_fill(probabilities.isnan().any(1), -1));
}

void Interpret(const TensorDict& outputs, const DataSpec& spec,
               const NewInputs& inputs, PredictedBatch& batch) {
  TensorDict rows;
  for (const auto& [name, output] : outputs) {
    if (output.defined() && output.dim() > 0 && output.size(0) == batch.size)
      rows.Set(name, output);
  }
  TORCH_CHECK(!rows.empty(), "none of its outputs (",
              absl::StrJoin(outputs.names(), ", "),
              ") has a row for each input");
  const at::Tensor* const tokens = rows.Find("tokens");
  if (tokens != nullptr && tokens->dim() == 2 && !tokens->is_floating_point()) {
    InterpretTokens(*tokens, inputs, batch);
  } else if (HoldsClasses(spec, rows)) {
    InterpretClasses(rows, spec, batch);
  } else if (rows.contains("prediction")) {
    InterpretTargets(rows.at("prediction"), spec, batch);
  } else {
    for (const auto& [name, output] : rows)
      batch.numbers.Set(name, Plain(output));
  }
}

}  // namespace sconce::internal
