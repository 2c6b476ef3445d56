#include "sconce/trainer/data/arrays/numbers.h"

#include <algorithm>
#include <limits>

#include "sconce/base/status.h"
#include "sconce/trainer/data/arrays/rows.h"

namespace sconce::internal {

void CheckRows(const SourcedArray& array, const at::Tensor& indices,
               const at::Tensor& fits, const char* cause) {
  const at::Tensor odd = fits.logical_not().nonzero();
  if (odd.numel() == 0) return;
  throw StatusError(array.Fault(
      "row ", indices[odd[0][0].item<std::int64_t>()].item<std::int64_t>(),
      cause));
}

at::Tensor ReadNumbers(const SourcedArray& array, const at::Tensor& indices) {
  const bool is_wide = array.element_bytes > (array.holds_integers() ? 2 : 4);
  const at::Tensor stored = ReadRows(array, indices);
  at::Tensor rows = stored.to(is_wide ? at::kDouble : at::kFloat);
  if (!stored.is_floating_point() || rows.numel() == 0) return rows;
  // NaN passes through both extremes, and fails every comparison.
  constexpr double kLargest = std::numeric_limits<float>::max();
  const auto [least, most] = rows.aminmax();
  if (!(least.item<double>() >= -kLargest && most.item<double>() <= kLargest)) {
    CheckRows(
        array, indices, rows.abs().le(kLargest),
        " holds NaN, or a number too large for 32 bits; replace or remove it");
  }
  return rows;
}

at::Tensor ReadWholeNumbers(const SourcedArray& array,
                            const at::Tensor& indices) {
  if (array.holds_strings())
    throw StatusError(array.Fault("must hold numbers"));
  const at::Tensor stored = ReadRows(array, indices);
  at::Tensor whole = stored.to(at::kLong);
  if (!stored.is_floating_point()) return whole;
  CheckRows(array, indices, stored.to(at::kDouble).eq(whole),
            " is not a whole number, as a class or a token must be");
  return whole;
}

bool ForEachPart(const SourcedArray& array, const at::Tensor& indices,
                 absl::FunctionRef<bool(const at::Tensor&)> visit) {
  constexpr std::size_t kBytesAtOnce = 1 << 20;
  const auto step = static_cast<std::int64_t>(
      std::max<std::size_t>(kBytesAtOnce / array.row_bytes(), 1));
  for (std::int64_t first = 0; first < indices.size(0); first += step) {
    if (!visit(indices.slice(0, first, first + step))) return false;
  }
  return true;
}

Moments MomentsOf(absl::FunctionRef<at::Tensor(const at::Tensor&)> read,
                  const at::Tensor& indices, std::int64_t most_rows) {
  // Few enough for ATen to sum on one thread, and so in one order.
  constexpr std::int64_t kValuesAtOnce = 1 << 14;
  const at::Tensor one = read(indices.slice(0, 0, 1));
  // Sums of differences from one sample do not cancel as plain ones would.
  const at::Tensor origin = one.slice(0, 0, 1).to(at::kDouble).sum(0);
  at::Tensor sum = at::zeros_like(origin);
  at::Tensor squares = at::zeros_like(origin);
  std::int64_t count = 0;
  const std::int64_t step =
      std::max<std::int64_t>(kValuesAtOnce / (most_rows * origin.numel()), 1);
  for (std::int64_t first = 0; first < indices.size(0); first += step) {
    const at::Tensor differences =
        read(indices.slice(0, first, first + step)).to(at::kDouble) - origin;
    count += differences.size(0);
    sum += differences.sum(0);
    squares += differences.square().sum(0);
  }
  const at::Tensor variance = squares / count - (sum / count).square();
  return {.mean = origin + sum / count,
          .deviation = at::where(variance > 0, variance, 1.0).sqrt()};
}

}  // namespace sconce::internal
