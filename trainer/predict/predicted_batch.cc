#include "sconce/trainer/predict/predicted_batch.h"

#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/modules/layers/padding.h"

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
std::vector<std::string> NamesOfClasses(const DataSpec& spec,
                                        std::int64_t count) {
  std::vector<std::string> names = spec.class_names;
  while (std::ssize(names) < count) names.push_back(absl::StrCat(names.size()));
  return names;
}

bool HoldsClassesByPosition(const DataSpec& spec, const TensorDict& outputs) {
  const at::Tensor* const logits = outputs.Find("logits");
  return !spec.target_shape.empty() && logits != nullptr &&
         logits->dim() == std::ssize(spec.target_shape) + 2;
}

// Each class goes by the value that it has in the data's masks, if all of those
// are numbers.
void InterpretPositions(const TensorDict& rows, const DataSpec& spec,
                        PredictedBatch& batch) {
  at::Tensor classes = Plain(rows.at("class"));
  std::vector<std::int64_t> values(spec.class_names.size());
  bool are_numbers = !values.empty();
  for (std::size_t i = 0; i < values.size(); ++i)
    are_numbers =
        are_numbers && absl::SimpleAtoi(spec.class_names[i], &values[i]);
  if (are_numbers) {
    const at::Tensor is_named = (classes >= 0) & (classes < std::ssize(values));
    classes = at::where(is_named, at::tensor(values).take(classes * is_named),
                        classes);
  }
  batch.numbers.Set("class", classes);
}

// A word that was cut away has no class.
void InterpretWords(const TensorDict& rows, const DataSpec& spec,
                    const NewInputs& inputs, PredictedBatch& batch) {
  batch.kind = Kind::kText;
  batch.numbers.Set("class", Plain(rows.at("class")));
  const auto classes =
      batch.numbers.at("class").accessor<const std::int64_t, 2>();
  const std::vector<std::string> names =
      NamesOfClasses(spec, rows.at("logits").size(-1));
  for (std::int64_t row = 0; row < batch.size; ++row) {
    std::vector<std::string> words;
    for (const auto& [position, word] : inputs.WordsOf(batch.first + row))
      words.push_back(absl::StrCat(word, "/",
                                   position < 0 || classes[row][position] < 0
                                       ? ""
                                       : names[classes[row][position]]));
    batch.texts.push_back(absl::StrJoin(words, " "));
  }
}

void InterpretLabels(const TensorDict& rows, const DataSpec& spec,
                     PredictedBatch& batch) {
  batch.kind = Kind::kLabels;
  batch.numbers.Set("probabilities", Plain(rows.at("probabilities")));
  const at::Tensor chosen = Plain(rows.at("class"));
  batch.labels = NamesOfClasses(spec, chosen.size(1));
  const auto applies = chosen.accessor<const std::int64_t, 2>();
  for (std::int64_t row = 0; row < batch.size; ++row) {
    std::vector<std::string_view> names;
    for (std::int64_t i = 0; i < chosen.size(1); ++i) {
      if (applies[row][i] != 0) names.emplace_back(batch.labels[i]);
    }
    batch.texts.push_back(absl::StrJoin(names, ";"));
  }
}

void InterpretClasses(const TensorDict& rows, const DataSpec& spec,
                      PredictedBatch& batch) {
  const at::Tensor probabilities = Plain(rows.at("probabilities"));
  batch.kind = Kind::kClasses;
  batch.numbers.Set("probabilities", probabilities);
  batch.labels = NamesOfClasses(spec, probabilities.size(1));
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
    batch.texts.push_back(
        inputs.AnswerOf(batch.first + std::ssize(batch.texts), row));
  }
}

}  // namespace

void AddClasses(const DataSpec& spec, const TensorDict& batch,
                TensorDict& outputs) {
  if (!HoldsClasses(spec, outputs) && !HoldsClassesByPosition(spec, outputs))
    return;
  const at::Tensor logits = outputs.at("logits");
  const at::ScalarType type =
      at::promote_types(logits.scalar_type(), at::kFloat);
  if (spec.multi_label) {
    outputs.Set("probabilities", logits.to(type).sigmoid());
    outputs.Set("class", logits > 0);
    return;
  }
  // Only a sequence's logits have their classes last.
  const bool is_sequence = logits.dim() == 3;
  const std::int64_t dim = is_sequence ? 2 : 1;
  const at::Tensor probabilities = logits.softmax(dim, type);
  at::Tensor classes =
      logits.argmax(dim).masked_fill(probabilities.isnan().any(dim), -1);
  if (is_sequence && spec.input_kind == InputKind::kTokens &&
      batch.at("input").sizes() == classes.sizes()) {
    const at::Tensor real = RealSteps(batch, classes.size(1));
    if (real.defined()) classes.masked_fill_(real == 0, -100);
  }
  outputs.Set("probabilities", probabilities);
  outputs.Set("class", classes);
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
    (spec.multi_label ? InterpretLabels : InterpretClasses)(rows, spec, batch);
  } else if (HoldsClassesByPosition(spec, rows) && !inputs.WordsOf(0).empty()) {
    InterpretWords(rows, spec, inputs, batch);
  } else if (HoldsClassesByPosition(spec, rows)) {
    InterpretPositions(rows, spec, batch);
  } else if (rows.contains("prediction")) {
    InterpretTargets(rows.at("prediction"), spec, batch);
  } else {
    for (const auto& [name, output] : rows)
      batch.numbers.Set(name, Plain(output));
  }
}

}  // namespace sconce::internal
