#ifndef SCONCE_MODULES_ZOO_TRANSFORMERS_T5_STACK_H_
#define SCONCE_MODULES_ZOO_TRANSFORMERS_T5_STACK_H_

#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/embedding.h>

#include <cstdint>
#include <span>
#include <vector>

#include "sconce/modules/layers/attention.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/zoo/transformers/t5.pb.h"

namespace sconce::internal::transformer {

struct T5Caches {
  KeyValueCache own;
  KeyValueCache memory;
};

struct T5Pass {
  // Of the encoder's tokens, as PaddingMask takes it.
  at::Tensor real;
  // For the decoder: the encoder's result, and caches for each block or none.
  at::Tensor memory;
  std::span<T5Caches> caches;
};

class T5Block;

// T5's encoder or decoder, from a completed config.
class T5Stack : public Module {
 public:
  enum class Side : std::uint8_t { kEncoder, kDecoder };

  T5Stack(const T5Config& config, Side side);

  at::Tensor forward(const at::Tensor& embeddings, const T5Pass& pass);

 private:
  // What each block's own attention adds to its scores.
  at::Tensor Bias(const at::Tensor& embeddings, const T5Pass& pass) const;

  // `offsets` are of keys from their queries.
  at::Tensor Buckets(const at::Tensor& offsets) const;

  bool is_decoder_;
  std::int64_t buckets_;
  std::int64_t max_distance_;
  std::vector<Child<T5Block>> blocks_;
  Child<torch::nn::EmbeddingImpl> bucket_biases_;
  Child<Norm> norm_;
  Child<torch::nn::DropoutImpl> dropout_;
};

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_ZOO_TRANSFORMERS_T5_STACK_H_
