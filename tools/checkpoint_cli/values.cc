#include "sconce/tools/checkpoint_cli/values.h"

#include <ATen/ATen.h>
#include <ATen/Dispatch_v2.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

namespace sconce {
namespace {

std::vector<at::Tensor> Pieces(const at::Tensor& tensor) {
  constexpr std::int64_t kPieceElements = std::int64_t{1} << 16;
  at::Tensor flat = Packed(tensor).view({tensor.numel()});
  // LibTorch has no arithmetic on pairs of 4-bit values, which are all finite.
  if (flat.scalar_type() == at::kFloat4_e2m1fn_x2) flat = flat.view(at::kByte);
  return flat.split(kPieceElements);
}

bool IsInteger(const at::Tensor& tensor) {
  return at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
}

double Largest(at::ScalarType type) {
  return AT_DISPATCH_V2(
      type, "Largest",
      [] { return static_cast<double>(std::numeric_limits<scalar_t>::max()); },
      AT_EXPAND(AT_FLOATING_TYPES), at::kHalf, at::kBFloat16,
      AT_EXPAND(AT_FLOAT8_TYPES));
}

}  // namespace

NonFiniteCount CountNonFinite(const at::Tensor& tensor) {
  NonFiniteCount count;
  if (IsInteger(tensor)) return count;
  for (const at::Tensor& piece : Pieces(tensor)) {
    const at::Tensor wide =
        piece.to(piece.is_complex() ? at::kComplexDouble : at::kDouble);
    const auto sum = wide.sum().item<c10::complex<double>>();
    if (std::isfinite(sum.real()) && std::isfinite(sum.imag())) continue;
    const auto nan = wide.isnan().sum().item<std::int64_t>();
    count.nan += nan;
    count.infinite += (~wide.isfinite()).sum().item<std::int64_t>() - nan;
  }
  return count;
}

std::int64_t CountTooLarge(const at::Tensor& tensor, at::ScalarType type) {
  const double largest = Largest(type);
  if (Largest(tensor.scalar_type()) <= largest) return 0;
  std::int64_t count = 0;
  for (const at::Tensor& piece : Pieces(tensor)) {
    const at::Tensor sizes = piece.to(at::kDouble).abs();
    count += ((sizes > largest) & sizes.isfinite()).sum().item<std::int64_t>();
  }
  return count;
}

ValueDifference CompareValues(const at::Tensor& a, const at::Tensor& b,
                              double atol, double rtol) {
  const at::ScalarType wide =
      a.is_complex() || b.is_complex() ? at::kComplexDouble : at::kDouble;
  // A double cannot tell large integers apart.
  const bool as_integers =
      IsInteger(a) && IsInteger(b) && atol == 0 && rtol == 0;
  const std::vector<at::Tensor> a_pieces = Pieces(a);
  const std::vector<at::Tensor> b_pieces = Pieces(b);
  ValueDifference difference;
  for (std::size_t i = 0; i < a_pieces.size(); ++i) {
    const at::Tensor& x = a_pieces[i];
    const at::Tensor& y = b_pieces[i];
    if (x.dtype() == y.dtype() && BytesOf(x) == BytesOf(y)) continue;
    const at::Tensor differs =
        as_integers ? x.to(at::kLong) != y.to(at::kLong)
                    : ~at::isclose(x.to(wide), y.to(wide), rtol, atol,
                                   /*equal_nan=*/true);
    const at::Tensor gaps =
        as_integers ? (x.to(at::kLong) - y.to(at::kLong)).masked_select(differs)
                    : (x.to(wide) - y.to(wide)).masked_select(differs);
    if (gaps.numel() == 0) continue;
    difference.count += gaps.numel();
    const auto largest = gaps.to(wide).abs().max().item<double>();
    if (std::isnan(largest) || largest > difference.largest) {
      difference.largest = largest;
    }
  }
  return difference;
}

}  // namespace sconce
