// Loops over rows of floats that several kernels share.

#ifndef SCONCE_MODULES_KERNELS_ROWS_H_
#define SCONCE_MODULES_KERNELS_ROWS_H_

#include <algorithm>
#include <cstdint>

namespace sconce::internal::kernels {

// The rows that make a thread worth its while, for work bound by memory.
inline std::int64_t RowsPerThread(std::int64_t columns) {
  return std::max<std::int64_t>(16384 / columns, 1);
}

// Writes the sum of each column of a contiguous matrix.
void SumColumns(const float* matrix, std::int64_t rows, std::int64_t columns,
                float* sums);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ROWS_H_
