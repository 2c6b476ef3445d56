#ifndef SCONCE_MODULES_KERNELS_LOOKAHEAD_H_
#define SCONCE_MODULES_KERNELS_LOOKAHEAD_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "sconce/modules/kernels/matrix.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// The floats in a cache line.
inline constexpr std::int64_t kLine = 16;

// Memory that is needed next. A product brings it into the second-level cache
// a few lines at a time, so that the wait hides behind its arithmetic.
class Lookahead {
 public:
  // Up to seven matrices.
  void Add(Matrix matrix, std::int64_t rows, std::int64_t columns) {
    if (matrix.column_stride != 1) {
      if (matrix.row_stride != 1) return;
      matrix = matrix.Transposed();
      std::swap(rows, columns);
    }
    if (rows <= 0 || columns <= 0) return;
    regions_[count_++] = {matrix.data, rows, columns, matrix.row_stride};
    lines_ += rows * ((columns + kLine - 1) / kLine);
  }

  // Paces it to last for about so many calls of Fetch.
  void SpreadOver(std::int64_t calls) {
    constexpr std::int64_t kMostLines = 48;
    pace_ = std::min(lines_ / std::max<std::int64_t>(calls, 1) + 1, kMostLines);
  }

  SCONCE_INLINE void Fetch() {
    if (next_ == count_) return;
    Region& region = regions_[next_];
    const float* row = region.row;
    std::int64_t column = column_;
#pragma nounroll
    for (std::int64_t i = pace_; i > 0; --i) {
      __builtin_prefetch(row + column, /*write=*/0, /*locality=*/2);
      column += kLine;
      if (column < region.columns) continue;
      column = 0;
      row += region.stride;
      if (--region.rows == 0) {
        ++next_;
        break;
      }
    }
    region.row = row;
    column_ = column;
  }

 private:
  struct Region {
    const float* row;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t stride;
  };

  std::array<Region, 7> regions_;
  int count_ = 0;
  int next_ = 0;
  std::int64_t column_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t pace_ = 0;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_LOOKAHEAD_H_
