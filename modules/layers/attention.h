// Multi-head attention, with what decoders add to it.

#ifndef SCONCE_MODULES_LAYERS_ATTENTION_H_
#define SCONCE_MODULES_LAYERS_ATTENTION_H_

#include <torch/nn/modules/linear.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/layers/fusion_guard.h"
#include "sconce/modules/layers/packing.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/module.h"

namespace sconce::internal::transformer {

// Which keys each query sees.
struct AttentionMask {
  // Undefined, or it broadcasts to [samples, heads, queries, keys]: true where
  // a key is seen, or numbers to add to the scores.
  at::Tensor values;
  // The plain triangle, which needs no `values` and has a faster kernel.
  bool causal = false;
  // It says what `values` leaves of each sequence's real tokens, so that packed
  // ones need no mask.
  enum class Seen : std::uint8_t { kSome, kAll, kEarlier } seen = Seen::kSome;
};

// Hides the keys where `real`, [samples, keys] or undefined, is 0.
AttentionMask PaddingMask(const at::Tensor& real);

// For `tokens` that follow `past` earlier ones. Each sees itself and those
// before it: `window` tokens at most, or all if that is 0.
AttentionMask CausalMask(const at::Tensor& tokens, const at::Tensor& real,
                         std::int64_t past, std::int64_t window = 0);

// Rotary positions, pairing each feature of a head's first half with the same
// one of its second.
class Rotation {
 public:
  // `frequencies` has one value for each pair.
  Rotation(const at::Tensor& frequencies, const at::Tensor& positions);

  // `heads` is [samples, positions, heads, head_width].
  at::Tensor Apply(const at::Tensor& heads) const;

 private:
  at::Tensor cosines_;
  at::Tensor signed_sines_;
};

// One layer's keys and values so far, as [samples, heads, length, head_width].
// It is written in place, so use it only without gradients.
class KeyValueCache {
 public:
  void Append(const at::Tensor& keys, const at::Tensor& values);

  std::int64_t length() const { return length_; }
  at::Tensor keys() const { return keys_.narrow(2, 0, length_); }
  at::Tensor values() const { return values_.narrow(2, 0, length_); }

 private:
  at::Tensor keys_;
  at::Tensor values_;
  std::int64_t length_ = 0;
};

struct AttentionInputs {
  // There is a cache only without gradients.
  static constexpr bool kOwnsItsValues = true;

  AttentionMask mask;
  std::shared_ptr<const Rotation> rotation;
  KeyValueCache* cache = nullptr;
  // If defined, keys and values come from this other sequence.
  at::Tensor memory;
  // If set, the inputs and the result are packed, and `mask` is that of the
  // padded batch.
  std::shared_ptr<const Packing> packing;
};

// Attention between projections that a subclass makes. Surgery's option "p" is
// the dropout on its weights.
class AttentionCore : public Module {
 public:
  absl::Status SetOwnOption(std::string_view option,
                            const std::vector<double>& values) override;

 protected:
  // Without `scale`, scores are divided by the root of `head_width`.
  AttentionCore(std::int64_t head_width, double dropout,
                std::optional<double> scale = std::nullopt)
      : head_width_(head_width), dropout_(dropout), scale_(scale) {}

  // All are [samples, length, heads * head_width]. Keys and values may have
  // fewer heads than queries, or be undefined if the cache has them all.
  at::Tensor Attend(const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values,
                    const AttentionInputs& inputs) const;

  // kernels::AttentionBranch, where it would attend as Attend does.
  std::optional<at::Tensor> AttendInBranch(const at::Tensor& x,
                                           const kernels::Branch& branch,
                                           const AttentionInputs& inputs) const;

 private:
  std::int64_t head_width_;
  double dropout_;
  std::optional<double> scale_;
};

struct AttentionOptions {
  struct Projection {
    std::string name;
    // Of its first weights.
    double deviation = 0.02;
  };

  // Queries, keys, values and the output. Without a name there is no output
  // projection.
  std::array<Projection, 4> projections;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head_width = 0;
  bool bias = true;
  bool output_bias = bias;
  // If set, each head's queries and keys pass through an RMS norm with this
  // epsilon.
  std::optional<double> head_norm_epsilon;
  double dropout = 0;
  std::optional<double> scale;
};

// Attention with a linear layer for each projection.
class Attention : public AttentionCore {
 public:
  explicit Attention(const AttentionOptions& options);

  at::Tensor forward(const at::Tensor& x, const AttentionInputs& inputs);

 private:
  Child<torch::nn::LinearImpl> query_;
  Child<torch::nn::LinearImpl> key_;
  Child<torch::nn::LinearImpl> value_;
  Child<torch::nn::LinearImpl> output_;
  Child<Norm> query_norm_;
  Child<Norm> key_norm_;
  std::int64_t head_size_;
  FusionGuard fusion_;
};

// Throws unless `heads` divides `width`.
std::int64_t HeadWidth(std::int64_t width, std::int64_t heads);

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_LAYERS_ATTENTION_H_
