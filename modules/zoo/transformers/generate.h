#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_GENERATE_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_GENERATE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>

#include "absl/functional/function_ref.h"
#include "sconce/modules/zoo/transformers/shared.pb.h"

namespace sconce::internal::transformer {

// Returns `start`, [samples, length], with up to `config.tokens()` more in each
// row. A row that stops before the others repeats its last token. `listener`,
// if set, gets the tokens after each step. `next_logits` maps the tokens so far
// to [samples, vocabulary]. A row's draws follow from the seed and its row of
// `prompts`.
at::Tensor Generate(
    const at::Tensor& start, const at::Tensor& prompts,
    const GenerateConfig& config,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> next_logits,
    const std::function<void(const at::Tensor&)>& listener = nullptr);

// Calls `generate` on all of `prompts` or, if `real` is defined, on each row
// without its padding. A shorter result repeats its last token.
at::Tensor ForUnpaddedRows(
    const at::Tensor& prompts, const at::Tensor& real,
    absl::FunctionRef<at::Tensor(const at::Tensor&)> generate);

// [samples, count] numbers from 0 to below 1. A row's depend only on `seed` and
// its `tokens`: not on the rest of the batch, nor on LibTorch's generator.
at::Tensor DrawsFor(const at::Tensor& tokens, std::uint64_t seed,
                    std::int64_t count);

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_GENERATE_H_
