#include "sconce/modules/kernels/rotation.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <string>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

at::Tensor Swapped(const at::Tensor& x) { return x.roll(x.size(-1) / 2, -1); }

// The backward pass is the forward one with the sines' halves swapped.
// `result` may be `heads`.
void RotateInto(const at::Tensor& heads, const at::Tensor& cosines,
                const at::Tensor& sines, bool backward,
                const at::Tensor& result) {
  const std::int64_t positions = heads.size(1);
  const std::int64_t width = heads.size(3);
  const std::int64_t row = heads.size(2) * width;
  const std::int64_t half = width / 2;
  ParallelFor(
      heads.size(0) * positions, RowsPerThread(row),
      [&](std::int64_t begin, std::int64_t end) {
        Vectorized([=, from = Read(heads), to = Write(result),
                    cosines = Read(cosines),
                    sines = Read(sines)]<typename V>() SCONCE_INLINE {
          for (std::int64_t i = begin; i < end; ++i) {
            const std::int64_t angles = i % positions * width;
            const float* const first_sines =
                sines + angles + (backward ? half : 0);
            const float* const second_sines =
                sines + angles + (backward ? 0 : half);
            for (std::int64_t head = i * row; head < (i + 1) * row;
                 head += width) {
              ForEachVector<V>(
                  half, [&](std::int64_t j, auto part) SCONCE_INLINE {
                    const V first = part.Load(from + head + j);
                    const V second = part.Load(from + head + half + j);
                    part.Store(to + head + j,
                               first * part.Load(cosines + angles + j) +
                                   second * part.Load(first_sines + j));
                    part.Store(to + head + half + j,
                               second * part.Load(cosines + angles + half + j) +
                                   first * part.Load(second_sines + j));
                  });
            }
          }
        });
      });
}

class RotationBackward : public KernelNode {
 public:
  std::string name() const override { return "sconce::RotationBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor copy = given.is_contiguous() ? at::Tensor() : Dense(given);
    const at::Tensor& gradient = copy.defined() ? copy : given;
    const at::Tensor result = RoomLike(gradient);
    RotateInto(gradient, Saved(0), Saved(1), /*backward=*/true, result);
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return {gradient * Saved(0) + Swapped(gradient * Saved(1))};
  }
};

}  // namespace

at::Tensor Rotate(const at::Tensor& heads, const at::Tensor& cosines,
                  const at::Tensor& sines) {
  const auto fits = [&](const at::Tensor& table) {
    return IsPlain(table) && table.is_contiguous() && !table.requires_grad() &&
           table.sizes().equals({heads.size(1), 1, heads.size(3)});
  };
  if (!FastKernels::enabled() || !IsPlain(heads) || heads.dim() != 4 ||
      heads.size(3) % 2 != 0 || !fits(cosines) || !fits(sines)) {
    return at::addcmul(heads * cosines, Swapped(heads), sines);
  }
  RECORD_FUNCTION("sconce::rotate",
                  std::vector<c10::IValue>({heads, cosines, sines}));
  at::Tensor result = NewFloats(heads.sizes());
  RotateInto(Dense(heads), cosines, sines, /*backward=*/false, result);
  if (auto* node = Attach<RotationBackward>(result, {&heads})) {
    node->Save(cosines);
    node->Save(sines);
  }
  return result;
}

}  // namespace sconce::internal::kernels
