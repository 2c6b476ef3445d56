// The zoo's tiny transformers.

#include <ATen/ATen.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/modules/zoo_entry.h"

namespace sconce {
namespace {

constexpr std::int64_t kSamples = 4;
constexpr std::int64_t kLength = 12;
constexpr std::int64_t kVocabulary = 40;
constexpr std::int64_t kClasses = 3;

std::string Tiny(const std::string& name, const char* fields) {
  return absl::StrCat("[sconce.", name.substr(0, name.find('_')),
                      "] { layers: 2 width: 16 heads: 4 ", fields, " }");
}

// On text, whose targets are the next tokens.
ZooEntry OnText(const std::string& name, const char* fields,
                ZooAttributes attributes = {}) {
  return ModelEntry(
      {.name = name,
       .config = Tiny(name, fields),
       .data = {.input_shape = {kLength}, .vocabulary_size = kVocabulary},
       .attributes = std::move(attributes)});
}

// Rows of different lengths, padded on the right.
at::Tensor RealTokens() {
  return at::arange(kLength) < kLength - 2 * at::arange(kSamples).unsqueeze(1);
}

at::Tensor OneClassEach() {
  return at::randint(kClasses, {kSamples}, at::kLong);
}

at::Tensor OneForEachToken() {
  return at::randint(kClasses, {kSamples, kLength}, at::kLong)
      .masked_fill(~RealTokens(), -100);
}

at::Tensor Spans() {
  return at::randint(kLength / 2, {kSamples, 2}, at::kLong);
}

ZooEntry OnPaddedRows(const std::string& name, const char* fields,
                      at::Tensor (*make_target)(),
                      ZooAttributes attributes = {}) {
  const auto make_batch = [make_target] {
    return TensorDict{
        {"input", at::randint(kVocabulary, {kSamples, kLength}, at::kLong)},
        {"attention_mask", RealTokens()},
        {"target", make_target()}};
  };
  return ModelEntry(
      {.name = name,
       .config = Tiny(
           name,
           absl::StrCat("vocabulary_size: ", kVocabulary, " ", fields).c_str()),
       .data = {.input_shape = {kLength}, .num_classes = kClasses},
       .make_batch = make_batch,
       .attributes = std::move(attributes)});
}

ZooEntry OnImages(const std::string& name, const char* fields) {
  return ModelEntry(
      {.name = name,
       .config = Tiny(name, fields),
       .data = {.input_shape = {3, 12, 16}, .num_classes = kClasses}});
}

constexpr const char* kClassifier = "head: SEQUENCE_CLASSIFICATION";

SCONCE_ZOO_ENTRY(OnText("gpt2_lm", ""));
SCONCE_ZOO_ENTRY(OnText("gpt2_untied_no_bias",
                        "tie_embeddings: false bias: false dropout: 0"));
SCONCE_ZOO_ENTRY(OnPaddedRows("gpt2_padded", "", OneForEachToken));
SCONCE_ZOO_ENTRY(OnPaddedRows("gpt2_classifier", kClassifier, OneClassEach));

SCONCE_ZOO_ENTRY(OnText("llama_lm", ""));
SCONCE_ZOO_ENTRY(OnText("llama_qwen2", "architecture: QWEN2"));
SCONCE_ZOO_ENTRY(OnText("llama_qwen3", "architecture: QWEN3"));
SCONCE_ZOO_ENTRY(OnText("llama_grouped_queries",
                        "key_value_heads: 2 head_width: 8"));
SCONCE_ZOO_ENTRY(OnText("llama_windowed_scaled",
                        "sliding_window: 5 tie_embeddings: true "
                        "rope_scaling { factor: 4 original_context: 8 }"));
SCONCE_ZOO_ENTRY(OnPaddedRows("llama_classifier", kClassifier, OneClassEach));

SCONCE_ZOO_ENTRY(OnText("mixtral_lm", "key_value_heads: 2",
                        {.has_control_flow = true}));
SCONCE_ZOO_ENTRY(OnText("mixtral_one_of_eight",
                        "experts: 8 experts_per_token: 1",
                        {.has_control_flow = true}));
SCONCE_ZOO_ENTRY(OnPaddedRows("mixtral_classifier", kClassifier, OneClassEach,
                              {.has_control_flow = true}));

SCONCE_ZOO_ENTRY(OnPaddedRows("bert_masked_lm", "padding_token: 0",
                              OneForEachToken));
SCONCE_ZOO_ENTRY(OnText("bert_self_masking", "mask_probability: 0.5"));
SCONCE_ZOO_ENTRY(OnPaddedRows("bert_classifier", kClassifier, OneClassEach));
SCONCE_ZOO_ENTRY(OnPaddedRows("bert_tagger", "head: TOKEN_CLASSIFICATION",
                              OneForEachToken));
SCONCE_ZOO_ENTRY(OnPaddedRows("bert_answers", "head: QUESTION_ANSWERING",
                              Spans));

SCONCE_ZOO_ENTRY(OnPaddedRows("t5_seq2seq", "", OneForEachToken));
SCONCE_ZOO_ENTRY(OnPaddedRows(
    "t5_gated_untied",
    "feed_forward: GATED_GELU tie_embeddings: false decoder_layers: 1",
    OneForEachToken));
SCONCE_ZOO_ENTRY(OnPaddedRows(
    "bert_roberta",
    "architecture: ROBERTA padding_token: 1 head: SEQUENCE_CLASSIFICATION",
    OneClassEach));
SCONCE_ZOO_ENTRY(OnText("bert_distilbert", "architecture: DISTILBERT"));

SCONCE_ZOO_ENTRY(OnText("t5_prefix_lm", ""));

SCONCE_ZOO_ENTRY(OnImages("vit_classifier", ""));
SCONCE_ZOO_ENTRY(OnImages("vit_interpolated", "image_size: 8 dropout: 0.1"));

}  // namespace
}  // namespace sconce
