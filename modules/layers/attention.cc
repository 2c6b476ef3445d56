#include "sconce/modules/layers/attention.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/packed_attention.h"
#include "sconce/modules/kernels/rotation.h"
#include "sconce/modules/layers/transformer_parts.h"

namespace sconce::internal::transformer {

AttentionMask PaddingMask(const at::Tensor& real) {
  if (!real.defined()) return {};
  return {.values = real.to(at::kBool).unsqueeze(1).unsqueeze(1),
          .seen = AttentionMask::Seen::kAll};
}

AttentionMask CausalMask(const at::Tensor& tokens, const at::Tensor& real,
                         std::int64_t past, std::int64_t window) {
  const std::int64_t queries = tokens.size(1);
  const bool is_windowed = window > 0 && past + queries > window;
  if (!real.defined() && !is_windowed) {
    if (queries == 1) return {};
    if (past == 0) return {.causal = true};
  }
  at::Tensor seen =
      at::ones({queries, past + queries}, tokens.options().dtype(at::kBool))
          .tril_(past);
  if (is_windowed) seen.triu_(past - window + 1);
  return {.values = real.defined() ? seen & PaddingMask(real).values : seen,
          .seen = is_windowed ? AttentionMask::Seen::kSome
                              : AttentionMask::Seen::kEarlier};
}

Rotation::Rotation(const at::Tensor& frequencies, const at::Tensor& positions) {
  const at::Tensor angles = positions.view({-1, 1, 1}) * frequencies;
  const at::Tensor sines = angles.sin();
  cosines_ = angles.cos().repeat({1, 1, 2});
  signed_sines_ = at::cat({-sines, sines}, -1);
}

at::Tensor Rotation::Apply(const at::Tensor& heads) const {
  const at::ScalarType type = heads.scalar_type();
  return kernels::Rotate(heads, cosines_.to(type), signed_sines_.to(type));
}

void KeyValueCache::Append(const at::Tensor& keys, const at::Tensor& values) {
  const std::int64_t added = keys.size(2);
  const auto append = [&](at::Tensor& store, const at::Tensor& more) {
    if (!store.defined() || store.size(2) < length_ + added) {
      // Doubling keeps the copies to a constant number for each token.
      at::Tensor larger = more.new_empty(
          {more.size(0), more.size(1), std::max(2 * length_, length_ + added),
           more.size(3)});
      if (length_ > 0)
        larger.narrow(2, 0, length_) = store.narrow(2, 0, length_);
      store = std::move(larger);
    }
    store.narrow(2, length_, added).copy_(more);
  };
  append(keys_, keys);
  append(values_, values);
  length_ += added;
}

absl::Status AttentionCore::SetOwnOption(std::string_view option,
                                         const std::vector<double>& values) {
  if (option != "p") return Module::SetOwnOption(option, values);
  if (values.size() != 1 || !(values[0] >= 0 && values[0] < 1)) {
    return absl::InvalidArgumentError("p: needs one number from 0 to below 1");
  }
  dropout_ = values[0];
  return absl::OkStatus();
}

at::Tensor AttentionCore::Attend(const at::Tensor& queries,
                                 const at::Tensor& keys,
                                 const at::Tensor& values,
                                 const AttentionInputs& inputs) const {
  const auto by_head = [&](const at::Tensor& x, const Rotation* rotation) {
    if (!x.defined()) return x;
    const at::Tensor heads = x.unflatten(2, {-1, head_width_});
    return (rotation == nullptr ? heads : rotation->Apply(heads))
        .transpose(1, 2);
  };
  at::Tensor q = by_head(queries, inputs.rotation.get());
  at::Tensor k = by_head(keys, inputs.rotation.get());
  at::Tensor v = by_head(values, nullptr);
  const double dropout = is_training() ? dropout_ : 0;
  if (inputs.packing != nullptr) {
    if (inputs.mask.seen != AttentionMask::Seen::kSome &&
        FastKernels::enabled() && q.is_cpu()) {
      const auto each = [&](const at::Tensor& heads) {
        return inputs.packing->Unshare(heads.transpose(1, 2)).transpose(1, 2);
      };
      const auto packed = kernels::PackedAttention(
          each(q), each(k), each(v),
          {inputs.packing->starts(),
           inputs.mask.seen == AttentionMask::Seen::kEarlier, dropout, scale_});
      if (packed.has_value())
        return inputs.packing->Share(packed->transpose(1, 2).flatten(2));
    }
    for (at::Tensor* const heads : {&q, &k, &v})
      *heads = inputs.packing->Unpack(heads->transpose(1, 2)).transpose(1, 2);
  }
  if (inputs.cache != nullptr) {
    if (k.defined()) inputs.cache->Append(k, v);
    k = inputs.cache->keys();
    v = inputs.cache->values();
  }
  std::optional<at::Tensor> mask;
  if (inputs.mask.values.defined()) mask = inputs.mask.values;
  // Only CUDA's kernel for 16 bits without a mask takes fewer heads of keys.
  // The others would leave it to one whose memory grows with the length
  // squared.
  if (q.is_cuda() && k.size(1) != q.size(1) &&
      (mask.has_value() || !at::isReducedFloatingType(q.scalar_type()))) {
    for (at::Tensor* const shared : {&k, &v}) {
      *shared = shared->unsqueeze(2)
                    .expand({-1, -1, q.size(1) / shared->size(1), -1, -1})
                    .flatten(1, 2);
    }
  }
  const at::Tensor mixed = at::scaled_dot_product_attention(
                               q, k, v, mask, dropout, inputs.mask.causal,
                               scale_, /*enable_gqa=*/k.size(1) != q.size(1))
                               .transpose(1, 2)
                               .flatten(2);
  return inputs.packing != nullptr ? inputs.packing->Pack(mixed) : mixed;
}

std::optional<at::Tensor> AttentionCore::AttendInBranch(
    const at::Tensor& x, const kernels::Branch& branch,
    const AttentionInputs& inputs) const {
  if (inputs.mask.values.defined() || inputs.rotation != nullptr ||
      inputs.cache != nullptr || inputs.memory.defined() ||
      (dropout_ > 0 && is_training()))
    return std::nullopt;
  return kernels::AttentionBranch(x, branch, head_width_, inputs.mask.causal,
                                  scale_);
}

Attention::Attention(const AttentionOptions& options)
    : AttentionCore(options.head_width, options.dropout, options.scale),
      head_size_(options.head_width) {
  TORCH_CHECK(options.heads % options.key_value_heads == 0,
              "key_value_heads is ", options.key_value_heads,
              ", which does not divide the ", options.heads, " heads");
  const auto add = [&](const AttentionOptions::Projection& projection,
                       std::int64_t inputs, std::int64_t outputs) {
    return AddChild(projection.name,
                    NormalLinear(inputs, outputs,
                                 &projection == &options.projections.back()
                                     ? options.output_bias
                                     : options.bias,
                                 projection.deviation));
  };
  const auto& [query, key, value, output] = options.projections;
  const std::int64_t inner = options.heads * options.head_width;
  const std::int64_t shared = options.key_value_heads * options.head_width;
  query_ = add(query, options.width, inner);
  key_ = add(key, options.width, shared);
  value_ = add(value, options.width, shared);
  if (!output.name.empty()) output_ = add(output, inner, options.width);
  fusion_.Remember(*this);
  if (!options.head_norm_epsilon.has_value()) return;
  query_norm_ = AddChild(
      "q_norm", std::make_shared<Norm>(head_size_, *options.head_norm_epsilon,
                                       Norm::Kind::kRms));
  key_norm_ = AddChild(
      "k_norm", std::make_shared<Norm>(head_size_, *options.head_norm_epsilon,
                                       Norm::Kind::kRms));
}

at::Tensor Attention::forward(const at::Tensor& x,
                              const AttentionInputs& inputs) {
  const auto normed = [&](const Child<Norm>& norm, const at::Tensor& heads) {
    return norm ? norm(heads.unflatten(2, {-1, head_size_})).flatten(2) : heads;
  };
  const at::Tensor queries = normed(query_norm_, fusion_.Linear(query_, x));
  const at::Tensor& source = inputs.memory.defined() ? inputs.memory : x;
  const bool is_cached = inputs.memory.defined() && inputs.cache != nullptr &&
                         inputs.cache->length() > 0;
  const at::Tensor keys = is_cached
                              ? at::Tensor()
                              : normed(key_norm_, fusion_.Linear(key_, source));
  const at::Tensor values =
      is_cached ? at::Tensor() : fusion_.Linear(value_, source);
  const at::Tensor mixed = Attend(queries, keys, values, inputs);
  return output_ ? fusion_.Linear(output_, mixed) : mixed;
}

std::int64_t HeadWidth(std::int64_t width, std::int64_t heads) {
  TORCH_CHECK(width % heads == 0, "heads is ", heads,
              ", which does not divide the width of ", width);
  return width / heads;
}

}  // namespace sconce::internal::transformer
