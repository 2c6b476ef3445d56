// One head's attention, on raw memory and on this thread. It takes a block of
// queries at a time, so its memory grows with the length and not its square.

#ifndef SCONCE_MODULES_KERNELS_ATTENTION_HEAD_H_
#define SCONCE_MODULES_KERNELS_ATTENTION_HEAD_H_

#include <cstdint>

#include "sconce/modules/kernels/gemm.h"

namespace sconce::internal::kernels {

struct AttentionForm {
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t width = 0;
  // Query i sees the keys 0 to i.
  bool causal = false;
  float scale = 1;
  // The share of the weights to drop. Which they are follows from `seed`.
  float dropout = 0;
  std::uint64_t seed = 0;
  // Unless its data is null, it is added to the scaled scores. It has a row for
  // each query.
  Matrix mask = {};
};

// Each has a row for a position, and `width` columns.
struct Head {
  Matrix queries;
  Matrix keys;
  Matrix values;
};

struct OutputRows {
  float* data = nullptr;
  std::int64_t stride = 0;
};

// `normalizers` gets each query's largest score, and then the inverses of their
// softmax's denominators.
void AttendHead(const AttentionForm& form, const Head& head, OutputRows result,
                float* normalizers, Lookahead& lookahead);

// Writes the factors that dropout gives the weights, with a row for each key.
void WriteDropoutFactors(const AttentionForm& form, float* factors);

struct HeadGradients {
  OutputRows queries;
  OutputRows keys;
  OutputRows values;
  // Adds to those of keys and values, which an earlier head shares.
  bool shared = false;
};

void DifferentiateHead(const AttentionForm& form, const Head& head,
                       const float* normalizers, Matrix gradient,
                       const HeadGradients& results, Lookahead& lookahead);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ATTENTION_HEAD_H_
