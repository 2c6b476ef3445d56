// What each family does with its config: presets, activations, and the
// settings that a published config.json must agree with.

#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_FAMILY_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_FAMILY_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "sconce/modules/data_spec.h"
#include "sconce/modules/kernels/activations.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/transformers/shared.pb.h"

namespace sconce::internal::transformer {

using Activation = TransformerActivation::Kind;
using Setting = PublishedLayout::Setting;

at::Tensor Activate(Activation activation, const at::Tensor& x);

// The same for the kernels. Nullopt for ReLU.
std::optional<kernels::Curve> CurveOf(Activation activation);

// These return `configured`, or the data's if that is 0. They throw if neither
// is known, or if the data does not fit.
std::int64_t VocabularySize(std::int64_t configured, const DataSpec& data);
std::int64_t ContextLength(std::int64_t configured, const DataSpec& data);

// Throws unless the vocabulary has `token`, the value of `field`.
void CheckToken(std::string_view field, std::int64_t token,
                std::int64_t vocabulary_size);

// What a head gives results for.
enum class HeadKind : std::uint8_t { kOther, kSequence, kEachToken };

// Returns the head's classes or targets, or 0 for kOther. Throws if the data is
// for another head.
std::int64_t HeadSize(HeadKind kind, std::int64_t configured,
                      const DataSpec& data);

// Throws for data that says that it holds something else.
void ExpectTokens(const DataSpec& data);

// Keeps a model from writing ids that the data cannot decode.
inline void KeepToVocabulary(const DataSpec& data, GenerateConfig& config) {
  if (!config.has_vocabulary_size() && data.vocabulary_size > 0 &&
      !data.shows_any_token)
    config.set_vocabulary_size(data.vocabulary_size);
}

// Completes a language model's config from `preset`, and then from the data.
template <typename Config>
Config CompletedForTokens(const Config& given, std::string_view preset,
                          const DataSpec& data) {
  ExpectTokens(data);
  Config config = OverPreset(given, preset);
  config.set_vocabulary_size(VocabularySize(config.vocabulary_size(), data));
  if constexpr (requires { config.generate(); }) {
    KeepToVocabulary(data, *config.mutable_generate());
  }
  if constexpr (requires { config.context(); }) {
    config.set_context(ContextLength(config.context(), data));
  }
  return config;
}

// Leaves num_classes at 0 exactly if the model is a language model.
template <typename Config>
void CompleteCausalHead(Config& config, const DataSpec& data) {
  const bool scores = config.head() == CausalHead::SEQUENCE_CLASSIFICATION;
  config.set_num_classes(
      HeadSize(scores ? HeadKind::kSequence : HeadKind::kOther,
               config.num_classes(), data));
}

// Sets the fields that follow from others in the original transformer's block.
template <typename Config>
void CompleteClassicBlock(Config& config) {
  if (!config.has_feed_forward_width()) {
    config.set_feed_forward_width(4 * config.width());
  }
  if (!config.has_attention_dropout()) {
    config.set_attention_dropout(config.dropout());
  }
}

// `implied` is the default of the Transformers config that has `key`.
Setting NumberSetting(std::string field, std::string key, double value,
                      double implied);
Setting ActivationSetting(std::string key, Activation activation,
                          const char* implied);

// For what the family has no option to change.
Setting FixedSetting(std::string key, Setting::Value value);

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_FAMILY_H_
