// Dropout that draws one number from LibTorch's generator, and keeps no mask.

#include <ATen/ATen.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "sconce/modules/kernels/dropout_mask.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"

namespace sconce::internal::kernels {
namespace {

void Drop(const at::Tensor& dense, float p, std::uint64_t seed,
          const at::Tensor& result) {
  ForAllVectors(dense.numel(), [=, from = Read(dense), to = Write(result)](
                                   std::int64_t i, auto part) SCONCE_INLINE {
    using V = decltype(part.Load(from));
    part.Store(to + i, part.Load(from + i) * DropoutFactors<V>(p, seed, i));
  });
}

class DropoutBackward : public KernelNode {
 public:
  DropoutBackward(float p, std::uint64_t seed) : p_(p), seed_(seed) {}
  std::string name() const override { return "sconce::DropoutBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor result =
        given.is_contiguous() ? RoomLike(given) : NewFloats(given.sizes());
    Drop(Dense(given), p_, seed_, result);
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    const at::Tensor factors = at::ones(gradient.sizes(), at::kFloat);
    Drop(factors, p_, seed_, factors);
    return {gradient * factors};
  }

  float p_;
  std::uint64_t seed_;
};

std::optional<at::Tensor> Dropout(const at::Tensor& x, double given_p,
                                  bool train) {
  const auto p = static_cast<float>(given_p);
  if (!train || !(p > 0 && p < 1) || !IsPlain(x) || !x.is_contiguous() ||
      x.numel() < kFewestToDrop ||
      x.numel() > std::numeric_limits<std::uint32_t>::max())
    return std::nullopt;
  const std::uint64_t seed = DrawSeed();
  at::Tensor result = NewFloats(x.sizes());
  Drop(x, p, seed, result);
  Attach<DropoutBackward>(result, {&x}, p, seed);
  return result;
}
const Replacement<at::_ops::dropout, Dropout> kDropout;

}  // namespace
}  // namespace sconce::internal::kernels
