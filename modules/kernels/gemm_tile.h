// The innermost loops of gemm.cc.

#ifndef SCONCE_MODULES_KERNELS_GEMM_TILE_H_
#define SCONCE_MODULES_KERNELS_GEMM_TILE_H_

#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// A tile's sums fill three quarters of the registers.
inline constexpr int kTileRows = 6;
template <typename V>
inline constexpr int kTileVectors = kLanes<V> == 16 ? 4 : 2;

template <typename V>
inline constexpr std::int64_t kPanelWidth =
    std::int64_t{kTileVectors<V>} * kLanes<V>;
// The floats in a cache line.
inline constexpr std::int64_t kLine = 16;

// The sums of kRows rows and kVectors vectors of a product, in registers. b's
// rows are contiguous.
template <typename V, int kRows, int kVectors>
class Tile {
 public:
  SCONCE_INLINE Tile(const Product& panel, std::int64_t row)
      : top_(reinterpret_cast<const char*>(panel.a.From(row, 0).data)),
        down_(panel.a.row_stride * kBytes),
        along_(panel.a.column_stride * kBytes),
        bottom_(top_ + 3 * down_),
        b_(panel.b) {}

  // Adds the next kSteps terms to each sum.
  template <int kSteps>
  SCONCE_INLINE void Advance() {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      V row[kVectors];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) row[j] = Load<V>(b_.data + j * kWidth);
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const V factor = *reinterpret_cast<const float*>(
            (i < 3 ? top_ : bottom_) + i % 3 * down_);
#pragma unroll
        for (int j = 0; j < kVectors; ++j) sums_[i][j] += factor * row[j];
      }
      top_ += along_;
      bottom_ += along_;
      b_.data += b_.row_stride;
      // Left to itself, the compiler spends an addition on each row's address.
      asm("" : "+r"(top_), "+r"(bottom_));
    }
  }

  SCONCE_INLINE void Finish(const Product& panel, std::int64_t row) {
    const std::int64_t stride = panel.c_stride;
    if (panel.bias != nullptr) Add(panel.bias, 0);
    if (panel.addend != nullptr) Add(panel.addend + row * stride, stride);
    if (panel.relu) {
      ForEachSum([](V& sum, int, int)
                     SCONCE_INLINE { sum = Max(V(0.0f), sum); });
    }
    ForEachSum([stride, c = panel.c + row * stride](V& sum, int i, int j)
                   SCONCE_INLINE { Store(c + i * stride + j * kWidth, sum); });
  }

 private:
  static constexpr std::int64_t kBytes = sizeof(float);
  static constexpr std::int64_t kWidth = kLanes<V>;

  template <typename Body>
  SCONCE_INLINE void ForEachSum(const Body& body) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kVectors; ++j) body(sums_[i][j], i, j);
    }
  }

  SCONCE_INLINE void Add(const float* terms, std::int64_t stride) {
    ForEachSum([=](V& sum, int i, int j) SCONCE_INLINE {
      sum += Load<V>(terms + i * stride + j * kWidth);
    });
  }

  // Rows 0 and 3 of a, and its strides in bytes.
  const char* top_;
  std::int64_t down_;
  std::int64_t along_;
  const char* bottom_;
  Matrix b_;
  V sums_[kRows][kVectors] = {};
};

// A full tile. Between its steps it asks the cache for its part of c, and for
// the part of a that later tiles read.
template <typename V, int kVectors>
SCONCE_INLINE inline void MultiplyFullTile(const Product& panel,
                                           std::int64_t row) {
  Tile<V, kTileRows, kVectors> tile(panel, row);
  Matrix ahead = {panel.a.From(row + kTileRows, 0).data, panel.a.row_stride,
                  kLine};
  if (panel.a.row_stride == 1) {
    // Three tiles share their lines, so each asks for a third.
    const std::int64_t third = row / kTileRows % 3 * 8 * kTileRows;
    ahead = {panel.a.From(row + 2 * kLine, third).data,
             8 * panel.a.column_stride, panel.a.column_stride};
  }
  const float* c = panel.c + row * panel.c_stride;
  const std::int64_t rounds =
      std::min<std::int64_t>(kTileRows, panel.depth / 16);
#pragma nounroll
  for (std::int64_t round = 0; round < rounds; ++round) {
    const float* line = ahead.data;
#pragma nounroll
    for (std::int64_t j = 0; j < 4; ++j) {
      __builtin_prefetch(
          c + std::min(j * kLine, std::int64_t{kVectors} * kLanes<V> - 1));
      __builtin_prefetch(line);
      __builtin_prefetch(line + ahead.column_stride);
      line += 2 * ahead.column_stride;
      tile.template Advance<4>();
    }
    c += panel.c_stride;
    ahead.data += ahead.row_stride;
  }
  std::int64_t left = panel.depth - 16 * rounds;
#pragma nounroll
  for (; left >= 2; left -= 2) tile.template Advance<2>();
  if (left > 0) tile.template Advance<1>();
  tile.Finish(panel, row);
}

// The last rows of a panel, if there are kRows at most.
template <typename V, int kVectors, int kRows = kTileRows - 1>
SCONCE_INLINE inline void MultiplyLastTile(const Product& panel,
                                           std::int64_t row) {
  if (panel.rows - row == kRows) {
    Tile<V, kRows, kVectors> tile(panel, row);
#pragma nounroll
    for (std::int64_t k = 0; k < panel.depth; ++k) tile.template Advance<1>();
    tile.Finish(panel, row);
  } else if constexpr (kRows > 1) {
    MultiplyLastTile<V, kVectors, kRows - 1>(panel, row);
  }
}

// Memory to bring nearer while a panel is multiplied.
struct Upcoming {
  SCONCE_INLINE void Fetch(std::int64_t count) {
    for (count = std::min(count, runs); count > 0; --count, --runs) {
#pragma nounroll
      for (std::int64_t i = 0; i < length; i += kLine) {
        __builtin_prefetch(data + i, /*write=*/0, /*locality=*/2);
      }
      data += stride;
    }
  }

  // `runs` of `length` floats, `stride` apart.
  const float* data = nullptr;
  std::int64_t runs = 0;
  std::int64_t length = 0;
  std::int64_t stride = 0;
};

// A product whose columns are from one to kVectors whole vectors, and whose b
// has contiguous rows.
template <typename V, int kVectors = kTileVectors<V>>
void MultiplyPanel(const Product& panel, const Upcoming& upcoming) {
  if constexpr (kVectors > 1) {
    if (panel.columns < std::int64_t{kVectors} * kLanes<V>) {
      return MultiplyPanel<V, kVectors - 1>(panel, upcoming);
    }
  }
  VectorizedAs<V>([&]<typename>() SCONCE_INLINE {
    Upcoming left = upcoming;
    const std::int64_t tiles = panel.rows / kTileRows;
    const std::int64_t runs =
        left.runs == 0 || tiles == 0 ? 0 : left.runs / tiles + 1;
    for (std::int64_t i = 0; i < tiles; ++i) {
      left.Fetch(runs);
      MultiplyFullTile<V, kVectors>(panel, i * kTileRows);
    }
    MultiplyLastTile<V, kVectors>(panel, tiles * kTileRows);
  });
}

// Copies a matrix to rows that are `stride` apart, padding each with zeros to
// whole vectors.
template <typename V>
SCONCE_INLINE inline void Pack(Matrix from, std::int64_t rows,
                               std::int64_t columns, float* to,
                               std::int64_t stride) {
  constexpr std::int64_t kWidth = kLanes<V>;
  if (from.column_stride == 1 && columns == kPanelWidth<V>) {
    for (std::int64_t i = 0; i < rows; ++i) {
      __builtin_memcpy(to + i * stride, from.From(i, 0).data,
                       kPanelWidth<V> * sizeof(float));
    }
    return;
  }
  if (from.column_stride == 1) {
    for (std::int64_t i = 0; i < rows; ++i) {
      ForEachVector<V>(columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
        Store(to + i * stride + j, part.Load(from.From(i, 0).data + j));
      });
    }
    return;
  }
  for (std::int64_t j = 0; j < columns; j += kWidth) {
    const std::int64_t count = std::min(kWidth, columns - j);
    std::int64_t i = 0;
    for (; from.row_stride == 1 && i + kWidth <= rows; i += kWidth) {
      V square[kWidth];
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        square[lane] =
            lane < count ? Load<V>(from.From(0, j + lane).data + i) : V(0.0f);
      }
      Transpose(square);
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        Store(to + (i + lane) * stride + j, square[lane]);
    }
    for (; i < rows; ++i) {
      Store(to + i * stride + j, V(0.0f));
#pragma clang loop vectorize(disable) unroll(disable)
      for (std::int64_t lane = 0; lane < count; ++lane) {
        to[i * stride + j + lane] = *from.From(i, j + lane).data;
      }
    }
  }
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_GEMM_TILE_H_
