// The stack of blocks that BERT and ViT share.

#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_ENCODER_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_ENCODER_H_

#include <cstdint>
#include <vector>

#include "sconce/modules/layers/attention.h"
#include "sconce/modules/layers/fusion_guard.h"
#include "sconce/modules/layers/packing.h"
#include "sconce/modules/zoo/transformers/family.h"

namespace sconce::internal::transformer {

struct EncoderOptions {
  // ViT normalises what goes into each branch, and the others each sum.
  enum class Style : std::uint8_t { kBert, kRoberta, kDistilbert, kVit };

  Style style = Style::kBert;
  int layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t feed_forward_width = 0;
  Activation activation = TransformerActivation::GELU;
  double norm_epsilon = 0;
  double dropout = 0;
  double attention_dropout = 0;
};

// From a completed BertConfig or VitConfig.
template <typename Config>
EncoderOptions EncoderOptionsOf(const Config& config,
                                EncoderOptions::Style style) {
  return {.style = style,
          .layers = config.layers(),
          .width = config.width(),
          .heads = config.heads(),
          .feed_forward_width = config.feed_forward_width(),
          .activation = config.activation(),
          .norm_epsilon = config.norm_epsilon(),
          .dropout = config.dropout(),
          .attention_dropout = config.attention_dropout()};
}

// Whether a model may pass `only_first`, which taps would see, and which draws
// other dropout masks than PyTorch's.
bool MayKeepOnlyFirst(const FusionGuard& model);

class EncoderBlock;

class Encoder : public Module {
 public:
  explicit Encoder(const EncoderOptions& options);

  // `real` is as PaddingMask takes it. With `packing`, the input and the result
  // are packed. With `only_first`, the result is [samples, 1, width], and the
  // last block spares the other tokens most of its work.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& real,
                     const std::shared_ptr<const Packing>& packing,
                     bool only_first);

 private:
  std::vector<Child<EncoderBlock>> blocks_;
};

std::vector<Setting> EncoderSettings(const EncoderOptions& options);

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_ENCODER_H_
