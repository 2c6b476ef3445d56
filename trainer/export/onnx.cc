#include "sconce/modules/onnx/onnx.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sconce/base/context.h"
#include "sconce/base/utf8.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/trainer/export/formats.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kSamples = 5;
// Longer sequences would take gigabytes to record, unless data.max_length asks
// for them.
constexpr std::int64_t kMostTokens = 1024;

// Returns nothing if the spec does not say what the inputs are like.
TensorDict MadeUpExample(const RawInputs& raw, bool has_own_limit) {
  const DataSpec& spec = raw.spec;
  const bool has_tokens = spec.vocabulary_size > 0;
  if (spec.input_shape.empty() ||
      (!has_tokens && spec.input_kind == InputKind::kUnknown && !raw.encode))
    return {};
  std::vector<std::int64_t> shape = spec.input_shape;
  if (has_tokens && !has_own_limit) shape[0] = std::min(shape[0], kMostTokens);
  shape.insert(shape.begin(), kSamples);
  const at::Generator generator = at::detail::createCPUGenerator(0);
  TensorDict example = {{"input", has_tokens
                                      ? at::randint(spec.vocabulary_size, shape,
                                                    generator, at::kLong)
                                      : at::rand(shape, generator, raw.dtype)}};
  for (const std::string& name : spec.extra_inputs) {
    if (name == "attention_mask" || name == "token_type_ids") {
      example.Set(name, at::full({kSamples, shape[1]},
                                 name == "attention_mask" ? 1 : 0, at::kLong));
    } else if (name == "lengths") {
      example.Set(name, at::full({kSamples}, 2, at::kLong));
    } else if (name != "decoder_input") {
      return {};
    }
  }
  // Only a model with a decoder of its own reads it.
  if (has_tokens) example.Set("decoder_input", example.at("input").flip(0));
  return example;
}

TensorDict ExampleFromData(Inference& inference) {
  TensorDict example;
  InContext("an example of this kind of data is needed", [&] {
    const PredictionInputs inputs =
        inference.Open(inference.trained().config().data());
    for (const auto& [name, tensor] : inputs.samples->Gather(
             {.indices = at::arange(kSamples) % inputs.samples->size()})) {
      if (name != "target")
        example.Set(name, inference.model().TensorTo(tensor));
    }
  });
  return example;
}

std::string AsJson(const std::vector<std::string>& names) {
  return nlohmann::json(names).dump(-1, ' ', /*ensure_ascii=*/false,
                                    nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::vector<std::string> WriteOnnx(Inference& inference, const RawInputs& raw,
                                   const std::filesystem::path& output) {
  const DataSpec& spec = raw.spec;
  TensorDict example =
      MadeUpExample(raw, raw.spec.input_shape != inference.spec().input_shape &&
                             !inference.spec().input_shape.empty());
  if (example.empty()) example = ExampleFromData(inference);
  OnnxOptions options = {.own_lengths = {"decoder_input"}};
  for (const auto& [key, value] : raw.metadata)
    options.metadata[key] = ValidUtf8(value);
  if (!spec.class_names.empty())
    options.metadata["class_names"] = AsJson(spec.class_names);
  if (!spec.target_names.empty())
    options.metadata["target_names"] = AsJson(spec.target_names);
  Model& model = inference.model();
  // Writing text is a loop, so a language model gives the logits for that loop
  // instead.
  auto* const custom = spec.vocabulary_size == 0 || spec.has_labelled_tokens()
                           ? dynamic_cast<CustomPrediction*>(&model)
                           : nullptr;
  const auto pass = [&](TensorDict batch) {
    if (raw.encode) batch.Set("input", raw.encode(batch.at("input")));
    TensorDict results =
        custom != nullptr ? custom->Predict(batch) : model.forward(batch);
    if (spec.num_classes > 0) AddClasses(spec, batch, results);
    TensorDict outputs;
    for (const auto& [name, result] : results) {
      if (result.defined() && result.dim() > 0 && !batch.contains(name))
        outputs.Set(name, result);
    }
    TORCH_CHECK(!outputs.empty(),
                "the model has no result with a row for each sample");
    return outputs;
  };
  const OnnxSignature signature =
      OrThrow(ExportOnnx(model, pass, example, output, options));
  std::vector<std::string> notes;
  notes.reserve(signature.inputs.size() + signature.outputs.size());
  for (const std::string& input : signature.inputs)
    notes.push_back("Input    " + input);
  for (const std::string& result : signature.outputs)
    notes.push_back("Output   " + result);
  return notes;
}

}  // namespace sconce::internal
