// Loops over rows of floats that several kernels share.

#ifndef SCONCE_MODULES_KERNELS_ROWS_H_
#define SCONCE_MODULES_KERNELS_ROWS_H_

#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// The rows that make a thread worth its while, for work bound by memory.
inline std::int64_t RowsPerThread(std::int64_t columns) {
  return std::max<std::int64_t>(16384 / columns, 1);
}

// ForEachVector, on as many threads as pay. Each gets the same share as of the
// rows of a product, so it finds them in its own cache.
template <typename Body>
void ForAllVectors(std::int64_t count, const Body& body) {
  ParallelFor(
      count, RowsPerThread(1), [&](std::int64_t begin, std::int64_t end) {
        Vectorized([=]<typename V>() SCONCE_INLINE {
          ForEachVector<V>(end - begin,
                           [&](std::int64_t i, auto part)
                               SCONCE_INLINE { body(begin + i, part); });
        });
      });
}

// Writes the sum of each column of a contiguous matrix.
void SumColumns(const float* matrix, std::int64_t rows, std::int64_t columns,
                float* totals);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ROWS_H_
