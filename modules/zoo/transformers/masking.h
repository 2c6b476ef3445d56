#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_MASKING_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_MASKING_H_

#include <cstdint>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal::transformer {

struct MaskingOptions {
  double probability = 0;
  std::int64_t mask_token = 0;
  std::int64_t vocabulary_size = 0;
  // Whether a row is always masked alike, as evaluation needs.
  bool repeatable = false;
};

struct MaskedTokens {
  at::Tensor input;
  // The original of each chosen token, and kIgnored elsewhere.
  at::Tensor target;
};

// Chooses among the batch's real tokens as BERT's pretraining does. Of those
// chosen, 80% become the mask token, 10% a random one, and 10% stay.
MaskedTokens MaskTokens(const TensorDict& batch, const MaskingOptions& options);

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_MASKING_H_
