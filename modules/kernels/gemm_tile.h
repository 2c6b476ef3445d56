// The innermost loops of gemm.cc.

#ifndef SCONCE_MODULES_KERNELS_GEMM_TILE_H_
#define SCONCE_MODULES_KERNELS_GEMM_TILE_H_

#include <algorithm>
#include <cstdint>

#include "sconce/modules/kernels/bf16.h"
#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// A tile's sums fill three quarters of the registers.

template <typename V>
inline constexpr int kTileVectors = kLanes<V> == 16 ? 4 : 2;

template <typename V>
inline constexpr std::int64_t kPanelWidth =
    std::int64_t{kTileVectors<V>} * kLanes<V>;

// The sums of kRows rows and kVectors vectors of a product, in registers. b's
// rows are contiguous. With kIsDense, all of b is, and a's rows are. Constant
// strides save an eighth of the instructions, which counts on a core that
// another thread shares.
template <typename V, Terms kTerms, int kRows, int kVectors,
          bool kIsDense = false>
class Tile {
 public:
  SCONCE_INLINE Tile(const Product& panel, std::int64_t row)
      : top_(reinterpret_cast<const char*>(panel.a.From(row, 0).data)),
        down_(panel.a.row_stride * kBytes),
        along_((kIsDense ? 1 : panel.a.column_stride) * kBytes),
        bottom_(top_ + 3 * down_),
        b_{panel.b.data, kIsDense ? kVectors * kWidth : panel.b.row_stride} {}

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
        for (int j = 0; j < kVectors; ++j) {
          if constexpr (kTerms == Terms::kPairs) {
            AddPairs(factor, row[j], sums_[i][j]);
          } else {
            sums_[i][j] += factor * row[j];
          }
        }
      }
      // The hardware does not foresee a transposed a.
      if (!kIsDense) __builtin_prefetch(bottom_ + 8 * along_);
      top_ += along_;
      bottom_ += along_;
      b_.data += b_.row_stride;
      // Left to itself, the compiler spends an addition on each row's address.
      if (!kIsDense || step == kSteps - 1) asm("" : "+r"(top_), "+r"(bottom_));
    }
  }

  // Copies the row of b that the next step reads.
  SCONCE_INLINE void CopyRow(float* to) const {
#pragma unroll
    for (int j = 0; j < kVectors; ++j) {
      if (j * kWidth % kLine == 0)
        __builtin_prefetch(b_.From(6, j * kWidth).data);
      Store(to + j * kWidth, Load<V>(b_.data + j * kWidth));
    }
  }

  SCONCE_INLINE void Finish(const Product& panel, std::int64_t row) {
    const std::int64_t stride = panel.c_stride;
    if (panel.bias != nullptr) Add(panel.bias, 0);
    if (panel.addend != nullptr) Add(panel.addend + row * stride, stride);
    if (panel.factor != nullptr) {
      ForEachSum([stride, factor = panel.factor + row * stride](
                     V& sum, int i, int j) SCONCE_INLINE {
        sum *= Load<V>(factor + i * stride + j * kWidth);
      });
    }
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

// A full tile. Between its steps it asks the cache for what Finish touches, and
// for the part of a that later tiles read.
template <typename V, Terms kTerms, int kVectors, bool kIsDense>
SCONCE_INLINE inline void MultiplyFullTile(const Product& panel,
                                           std::int64_t row) {
  constexpr std::int64_t kLines = std::int64_t{kVectors} * kLanes<V> / kLine;
  Tile<V, kTerms, kTileRows, kVectors, kIsDense> tile(panel, row);
  Matrix ahead = {panel.a.From(row + kTileRows, 0).data, panel.a.row_stride,
                  kLine};
  if (!kIsDense && panel.a.row_stride == 1) {
    // Three tiles share their lines, so each asks for a third.
    const std::int64_t third = row / kTileRows % 3 * 8 * kTileRows;
    // After the last rows come the first ones, with the next terms.
    const std::int64_t later = row + 2 * kLine;
    const Matrix start = later < panel.rows
                             ? panel.a.From(later, 0)
                             : panel.a.From(later - panel.rows, panel.depth);
    ahead = {start.From(0, third).data, 8 * panel.a.column_stride,
             panel.a.column_stride};
  }
  const float* side = panel.factor != nullptr ? panel.factor : panel.addend;
  if (side == nullptr) side = panel.c;
  std::int64_t c_row = row * panel.c_stride;
  const std::int64_t rounds =
      std::min<std::int64_t>(kTileRows, panel.depth / 16);
#pragma nounroll
  for (std::int64_t round = 0; round < rounds; ++round) {
    const float* line = ahead.data;
#pragma nounroll
    for (std::int64_t j = 0; j < 4; ++j) {
      const std::int64_t at = c_row + (j < kLines ? j * kLine : 0);
      __builtin_prefetch(panel.c + at);
      __builtin_prefetch(side + at);
      __builtin_prefetch(line);
      __builtin_prefetch(line + ahead.column_stride);
      line += 2 * ahead.column_stride;
      tile.template Advance<4>();
    }
    c_row += panel.c_stride;
    ahead.data += ahead.row_stride;
  }
  constexpr int kStride = kIsDense ? 4 : 2;
  std::int64_t left = panel.depth - 16 * rounds;
#pragma nounroll
  for (; left >= kStride; left -= kStride) tile.template Advance<kStride>();
#pragma nounroll
  for (; left > 0; --left) tile.template Advance<1>();
  tile.Finish(panel, row);
}

// The first tile. It leaves a contiguous copy of b in `packed` for the others,
// which costs less beside its arithmetic than before it.
template <typename V, Terms kTerms, int kVectors>
SCONCE_INLINE inline void MultiplyAndPack(const Product& panel, float* packed) {
  Tile<V, kTerms, kTileRows, kVectors> tile(panel, 0);
#pragma nounroll
  for (std::int64_t k = 0; k < panel.depth; ++k) {
    tile.CopyRow(packed + k * kVectors * kLanes<V>);
    tile.template Advance<1>();
  }
  tile.Finish(panel, 0);
}

// The last rows of a panel, if there are kRows at most.
template <typename V, Terms kTerms, int kVectors, int kRows = kTileRows - 1>
SCONCE_INLINE inline void MultiplyLastTile(const Product& panel,
                                           std::int64_t row) {
  if (panel.rows - row == kRows) {
    Tile<V, kTerms, kRows, kVectors> tile(panel, row);
#pragma nounroll
    for (std::int64_t k = 0; k < panel.depth; ++k) tile.template Advance<1>();
    tile.Finish(panel, row);
  } else if constexpr (kRows > 1) {
    MultiplyLastTile<V, kTerms, kVectors, kRows - 1>(panel, row);
  }
}

// A product whose columns are from one to kVectors whole vectors, and whose b
// has contiguous rows. `room` is null, or else b is packed there, and then
// there must be a full tile.
template <typename V, Terms kTerms, int kVectors = kTileVectors<V>,
          bool kIsDense = false>
void MultiplyPanel(const Product& given, float* room, Lookahead* lookahead) {
  static constexpr std::int64_t kColumns = std::int64_t{kVectors} * kLanes<V>;
  if constexpr (kVectors > 1) {
    if (given.columns < kColumns)
      return MultiplyPanel<V, kTerms, kVectors - 1>(given, room, lookahead);
  }
  // AVX-512 has twice the arithmetic for each address.
  if constexpr (kLanes<V> == 8 && kVectors == kTileVectors<V> && !kIsDense) {
    if (given.a.column_stride == 1 &&
        (room != nullptr || given.b.row_stride == kColumns))
      return MultiplyPanel<V, kTerms, kVectors, true>(given, room, lookahead);
  }
  VectorizedAs<V>([&given, room, lookahead]<typename>() SCONCE_INLINE {
    Product panel = given;
    std::int64_t row = 0;
    if (room != nullptr) {
      MultiplyAndPack<V, kTerms, kVectors>(panel, room);
      panel.b = {room, kColumns};
      row = kTileRows;
    }
    for (; row + kTileRows <= panel.rows; row += kTileRows) {
      if (lookahead != nullptr) lookahead->Fetch();
      MultiplyFullTile<V, kTerms, kVectors, kIsDense>(panel, row);
    }
    MultiplyLastTile<V, kTerms, kVectors>(panel, row);
  });
}

// Copies a matrix to rows that are `stride` apart, padding each with zeros to
// whole vectors.
template <typename V>
SCONCE_INLINE inline void Pack(Matrix from, std::int64_t rows,
                               std::int64_t columns, float* to,
                               std::int64_t stride) {
  constexpr std::int64_t kWidth = kLanes<V>;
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
