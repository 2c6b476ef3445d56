// The two operations of squeeze-and-excitation, on channels-last images: the
// mean of each channel, and a factor for each.

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "sconce/modules/kernels/image/tensors.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

bool AreImages(const at::Tensor& x) {
  return x.dim() == 4 && IsPlain(x) && x.size(2) * x.size(3) > 1 &&
         x.is_contiguous(kChannelsLast);
}

// Unlike a mean's, a sum's gradient is a view that takes no memory.
std::optional<at::Tensor> Mean(const at::Tensor& x,
                               at::OptionalIntArrayRef dims, bool keepdim,
                               std::optional<at::ScalarType> type) {
  if (!AreImages(x) || type.has_value() || !dims.has_value() ||
      dims->size() != 2)
    return std::nullopt;
  const auto has = [&](std::int64_t dim) {
    return std::ranges::count(*dims, dim) +
               std::ranges::count(*dims, dim - 4) ==
           1;
  };
  if (!has(2) || !has(3)) return std::nullopt;
  return x.sum(dims, keepdim) / (x.size(2) * x.size(3));
}
const Replacement<at::_ops::mean_dim, Mean> kMean;

std::optional<at::Tensor> Pool(const at::Tensor& x, c10::SymIntArrayRef size) {
  if (C10_AS_INTARRAYREF_SLOW(size) != at::IntArrayRef({1, 1}))
    return std::nullopt;
  const std::optional<at::Tensor> means =
      Mean(x, at::IntArrayRef({2, 3}), /*keepdim=*/false, {});
  if (!means.has_value()) return std::nullopt;
  // These are the strides that ATen gives it.
  return means->view({x.size(0), 1, 1, x.size(1)}).permute({0, 3, 1, 2});
}
const Replacement<at::_ops::adaptive_avg_pool2d, Pool> kPool;

// Writes one image times its `gates`. With kSums, it also adds to `dots` each
// channel's sum of the image times `other`.
template <bool kSums>
void ScaleImage(const float* image, std::int64_t size, std::int64_t channels,
                const float* gates, const float* other, float* result,
                float* dots) {
  const std::int64_t group = 8 * channels;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = 0; first < size; first += group) {
      ForEachVector<V>(channels, [&](std::int64_t j, auto part) SCONCE_INLINE {
        const V gate = part.Load(gates + j);
        V dot = 0.0f;
        for (std::int64_t at = first + j; at < std::min(first + group, size);
             at += channels) {
          __builtin_prefetch(image + at + group);
          __builtin_prefetch(other + at + group);
          const V value = part.Load(image + at);
          if constexpr (kSums) dot += value * part.Load(other + at);
          part.Store(result + at, value * gate);
        }
        if constexpr (kSums) part.Store(dots + j, part.Load(dots + j) + dot);
      });
    }
  });
}

// Does so for each image of `x`. `dots` may be null.
void Scale(const at::Tensor& x, const float* gates, const float* other,
           float* result, float* dots) {
  const std::int64_t channels = x.size(1);
  const std::int64_t size = x.numel() / x.size(0);
  const auto scale = dots != nullptr ? ScaleImage<true> : ScaleImage<false>;
  ShareOut(x.size(0), TasksFor(x.numel(), RowsPerThread(1)), [&](Range images) {
    for (std::int64_t i = images.begin; i < images.end; ++i) {
      scale(Read(x) + i * size, size, channels, gates + i * channels,
            other + i * size, result + i * size,
            dots != nullptr ? dots + i * channels : nullptr);
    }
  });
}

class GateBackward : public KernelNode {
 public:
  enum : std::uint8_t { kImages, kGates };
  std::string name() const override { return "sconce::GateBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    if (!given.is_contiguous(kChannelsLast)) return StockBackward(given);
    const at::Tensor gates = Dense(Saved(kGates));
    Tensors gradients = {RoomLike(given), at::zeros_like(gates)};
    Scale(given, Read(gates), Read(DenseImages(Saved(kImages))),
          Write(gradients[kImages]), Write(gradients[kGates]));
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return {gradient * Saved(kGates),
            (gradient * Saved(kImages)).sum({2, 3}, /*keepdim=*/true)};
  }
};

std::optional<at::Tensor> Gate(const at::Tensor& a, const at::Tensor& b) {
  if (a.dim() != 4 || b.dim() != 4) return std::nullopt;
  const bool is_first = a.numel() >= b.numel();
  const at::Tensor& x = is_first ? a : b;
  const at::Tensor& gates = is_first ? b : a;
  if (!AreImages(x) || !IsPlain(gates) ||
      gates.sizes() != at::IntArrayRef({x.size(0), x.size(1), 1, 1}) ||
      !NeedsGradient({&x}) || !NeedsGradient({&gates}) ||
      x.size(0) < at::get_num_threads())
    return std::nullopt;
  at::Tensor result = NewImages(x.sizes());
  Scale(x, Read(Dense(gates)), Read(result), Write(result), nullptr);
  KernelNode* const node = Attach<GateBackward>(result, {&x, &gates});
  node->Save(x);
  node->Save(gates);
  return result;
}
const Replacement<at::_ops::mul_Tensor, Gate> kGate;

}  // namespace
}  // namespace sconce::internal::kernels
