// Parts of a product, which are products too.

#ifndef SCONCE_MODULES_KERNELS_GEMM_PARTS_H_
#define SCONCE_MODULES_KERNELS_GEMM_PARTS_H_

#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

inline std::int64_t DivideUp(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}

// A smaller matrix stays in the first-level cache however it is laid out.
inline constexpr std::int64_t kSmallElements = 8192;
inline constexpr std::int64_t kFewestColumnsToCopy = 128;

// Whether to copy a transposed `a` into rows. Each panel would fetch a cache
// line for every six of its values, but AVX-512 has only a quarter of the
// panels.
inline bool CopyingPays(const Product& product) {
  return product.a.row_stride == 1 && product.a.column_stride > kLine &&
         product.depth * product.a.column_stride > kSmallElements &&
         product.columns >= kFewestColumnsToCopy &&
         ActiveInstructionSet() != InstructionSet::kAvx512;
}

SCONCE_INLINE inline Product PartOf(Product whole, Range rows, Range columns) {
  const std::int64_t offset = rows.begin * whole.c_stride + columns.begin;
  whole.rows = rows.size();
  whole.columns = columns.size();
  whole.a = whole.a.From(rows.begin, 0);
  whole.b = whole.b.From(0, columns.begin);
  whole.c += offset;
  if (whole.bias != nullptr) whole.bias += columns.begin;
  if (whole.addend != nullptr) whole.addend += offset;
  if (whole.factor != nullptr) whole.factor += offset;
  return whole;
}

// The step of a product that adds up to `most` terms, from term `first` on.
SCONCE_INLINE inline Product TermsOf(Product whole, std::int64_t first,
                                     std::int64_t most) {
  if (first > 0) {
    whole.bias = nullptr;
    whole.addend = whole.c;
  }
  if (first + most < whole.depth) {
    whole.factor = nullptr;
    whole.relu = false;
  }
  whole.depth = std::min(most, whole.depth - first);
  whole.a = whole.a.From(0, first);
  whole.b = whole.b.From(first, 0);
  return whole;
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_GEMM_PARTS_H_
