#include "sconce/modules/zoo/transformers/masking.h"

#include <ATen/ATen.h>

#include "sconce/modules/zoo/transformers/generate.h"
#include "sconce/modules/zoo/transformers/token_model.h"

namespace sconce::internal::transformer {

MaskedTokens MaskTokens(const TensorDict& batch,
                        const MaskingOptions& options) {
  const at::Tensor tokens = TokensOf(batch);
  const std::int64_t count = 2 * tokens.size(1);
  const std::vector<at::Tensor> draws =
      (options.repeatable ? DrawsFor(tokens, /*seed=*/0, count)
                          : at::rand({tokens.size(0), count},
                                     tokens.options().dtype(at::kFloat)))
          .chunk(2, 1);
  // Below 1 for a chosen token, and evenly spread there.
  at::Tensor fate = draws[0] / options.probability;
  if (const at::Tensor real = RealTokensOf(batch); real.defined()) {
    fate.masked_fill_(real.eq(0), 1);
  }
  const at::Tensor random = (draws[1] * options.vocabulary_size)
                                .to(at::kLong)
                                .clamp_max_(options.vocabulary_size - 1);
  return {.input = at::where(fate < 0.9, random, tokens)
                       .masked_fill_(fate < 0.8, options.mask_token),
          .target = tokens.masked_fill(fate >= 1, kIgnored)};
}

}  // namespace sconce::internal::transformer
