#include "sconce/modules/zoo/transformers/family.h"

#include <ATen/ATen.h>

#include <vector>

#include "sconce/modules/zoo/sizes.h"

namespace sconce::internal::transformer {
namespace {

// As Transformers spells it.
std::vector<Setting::Value> NamesOf(Activation activation) {
  switch (activation) {
    case TransformerActivation::GELU_TANH:
      return {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"};
    case TransformerActivation::RELU:
      return {"relu"};
    case TransformerActivation::SILU:
      return {"silu", "swish"};
    default:
      return {"gelu", "gelu_python"};
  }
}

}  // namespace

at::Tensor Activate(Activation activation, const at::Tensor& x) {
  const std::optional<kernels::Curve> curve = CurveOf(activation);
  return curve ? kernels::ApplyCurve(*curve, x) : at::relu(x);
}

std::optional<kernels::Curve> CurveOf(Activation activation) {
  switch (activation) {
    case TransformerActivation::GELU_TANH:
      return kernels::Curve::kTanhGelu;
    case TransformerActivation::RELU:
      return std::nullopt;
    case TransformerActivation::SILU:
      return kernels::Curve::kSilu;
    default:
      return kernels::Curve::kGelu;
  }
}

std::int64_t VocabularySize(std::int64_t configured, const DataSpec& data) {
  if (configured == 0) {
    TORCH_CHECK(data.vocabulary_size > 0,
                "the data has no vocabulary, so vocabulary_size must be set");
    return data.vocabulary_size;
  }
  TORCH_CHECK(configured >= data.vocabulary_size, "vocabulary_size is ",
              configured, ", but the data's is ", data.vocabulary_size);
  return configured;
}

std::int64_t ContextLength(std::int64_t configured, const DataSpec& data) {
  const std::int64_t length =
      data.input_shape.size() == 1 ? data.input_shape[0] : 0;
  if (configured == 0) {
    TORCH_CHECK(length > 0,
                "the data's samples are not rows of tokens of one length, so "
                "context must be set");
    return length;
  }
  TORCH_CHECK(configured >= length, "context is ", configured,
              ", but the data's samples have ", length, " tokens");
  return configured;
}

void CheckToken(std::string_view field, std::int64_t token,
                std::int64_t vocabulary_size) {
  TORCH_CHECK(token < vocabulary_size, field, " is ", token,
              ", so vocabulary_size must be above it, but is ",
              vocabulary_size);
}

std::int64_t HeadSize(HeadKind kind, std::int64_t configured,
                      const DataSpec& data) {
  if (kind == HeadKind::kSequence) return OutputCount(configured, data);
  if (kind == HeadKind::kEachToken) {
    return ClassCount(configured, data, HeadScope::kPosition);
  }
  TORCH_CHECK(configured == 0,
              "num_classes is set, but this head does not classify; set head");
  TORCH_CHECK(data.target_names.empty() && !data.multi_label &&
                  (!data.has_labelled_tokens() || !data.target_shape.empty()),
              "the data has targets for whole sequences; set head: "
              "SEQUENCE_CLASSIFICATION");
  return 0;
}

void ExpectTokens(const DataSpec& data) {
  TORCH_CHECK(data.input_kind != InputKind::kFeatures,
              "this model reads token ids, but the data holds features, such "
              "as a table's columns; use mlp, or for arrays of ids that "
              "were saved as floats set data.tokens=true");
  TORCH_CHECK(data.input_kind != InputKind::kImage,
              "this model reads token ids, but the data holds images; use vit "
              "or cnn, or data that holds tokens");
}

Setting NumberSetting(std::string field, std::string key, double value,
                      double implied) {
  return {std::move(field), {std::move(key)}, {value}, implied};
}

Setting ActivationSetting(std::string key, Activation activation,
                          const char* implied) {
  return {"activation", {std::move(key)}, NamesOf(activation), implied};
}

Setting FixedSetting(std::string key, Setting::Value value) {
  return {.keys = {std::move(key)}, .values = {std::move(value)}};
}

}  // namespace sconce::internal::transformer
