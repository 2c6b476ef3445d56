// The matrix product of floats, on raw memory.

#ifndef SCONCE_MODULES_KERNELS_GEMM_H_
#define SCONCE_MODULES_KERNELS_GEMM_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "sconce/modules/kernels/lookahead.h"
#include "sconce/modules/kernels/matrix.h"
#include "sconce/modules/kernels/parallel.h"

namespace sconce::internal::kernels {

// The rows that are computed at a time.
inline constexpr int kTileRows = 6;

enum class Terms : std::uint8_t {
  kFloats,
  // Floats, which are first rounded to bfloat16. See bf16.h.
  kRounded,
  // Each element holds two bfloat16 terms.
  kPairs,
};

// c = (a b + bias + addend) * factor, where a is rows by depth and b is depth
// by columns. `depth` is at least 1. It is fastest if b's column_stride is 1.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Matrix a;
  Matrix b;
  float* c = nullptr;
  // From row to row.
  std::int64_t c_stride = 0;
  // Null, or one value for each column.
  const float* bias = nullptr;
  // Null, or laid out like c. To accumulate, it is c itself.
  const float* addend = nullptr;
  // Null, or laid out like c. It multiplies the result.
  const float* factor = nullptr;
  // Negative results become 0.
  bool relu = false;
  Terms terms = Terms::kFloats;
};

// On as many threads as its size pays for. The result does not depend on that.
void Multiply(const Product& product);

// Also calls `then(rows, columns)` for each finished part of c, on the thread
// that has it in its cache. The parts differ from call to call.
void Multiply(const Product& product,
              absl::FunctionRef<void(Range, Range)> then);

// For a plain a b into a contiguous c, where the depth is a batch's rows. It
// may give each thread the rows that are in its cache, and add up their
// products, so its rounding depends on the number of threads.
void MultiplyDeep(const Product& product);

// On this thread alone, and not for Terms::kRounded. It fetches from
// `lookahead` once for each kTileRows rows of each 64 columns and 128 terms, or
// more often.
void MultiplyHere(const Product& product, Lookahead* lookahead = nullptr);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_GEMM_H_
