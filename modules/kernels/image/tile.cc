#include "sconce/modules/kernels/image/tile.h"

#include <algorithm>

#include "sconce/modules/kernels/image/geometry.h"

namespace sconce::internal::kernels {
namespace {

// A tile's sums fill three quarters of the registers.
constexpr int MostVectors(int lanes) { return lanes == 16 ? 4 : 2; }

int ActiveLanes() { return 4 << static_cast<int>(ActiveInstructionSet()); }

template <typename V, int kVectors>
SCONCE_INLINE inline void ComputeVectors(const Tile& tile) {
  constexpr int kRows = Tile::kMostRows;
  constexpr std::int64_t kWidth = kLanes<V>;
  V sums[kRows][kVectors];
  const float* sources[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    // Spare rows repeat the first, and are not stored.
    const int row = i < tile.rows ? i : 0;
    sources[i] = tile.sources[row];
#pragma unroll
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = 0.0f;
      __builtin_prefetch(tile.targets[row] + j * kWidth, 1);
    }
  }
  for (const Range segment : tile.segments)
    AddProducts(sums, sources, tile.offsets, tile.panel, segment);

  const First<V> last = {
      static_cast<int>(tile.columns - (kVectors - 1) * kWidth)};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (i >= tile.rows) break;
    float* const target = tile.targets[i];
    const float* const addend = tile.accumulate ? target : tile.bias;
    const auto store = [&](int j, auto part) SCONCE_INLINE {
      V sum = sums[i][j];
      if (addend != nullptr) sum += part.Load(addend + j * kWidth);
      part.Store(target + j * kWidth, sum);
    };
#pragma unroll
    for (int j = 0; j < kVectors - 1; ++j) store(j, Whole<V>());
    if (last.count == kWidth) {
      store(kVectors - 1, Whole<V>());
    } else {
      store(kVectors - 1, last);
    }
  }
}

template <typename V, int kVectors = MostVectors(kLanes<V>)>
SCONCE_INLINE inline void ComputeAs(const Tile& tile) {
  if constexpr (kVectors > 1) {
    if (tile.columns <= (kVectors - 1) * kLanes<V>)
      return ComputeAs<V, kVectors - 1>(tile);
  }
  VectorizedAs<V>([&tile]<typename>()
                      SCONCE_INLINE { ComputeVectors<V, kVectors>(tile); });
}

// For a matrix whose columns are contiguous.
template <typename V>
SCONCE_INLINE inline void CopyColumns(Matrix from, std::int64_t rows,
                                      std::int64_t columns, float* to,
                                      std::int64_t stride) {
  constexpr std::int64_t kWidth = kLanes<V>;
  const std::int64_t whole_rows = rows / kWidth * kWidth;
  const std::int64_t whole_columns = columns / kWidth * kWidth;
  for (std::int64_t j = 0; j < whole_columns; j += kWidth) {
    for (std::int64_t i = 0; i < whole_rows; i += kWidth) {
      V square[kWidth];
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        square[lane] = Load<V>(from.From(0, j + lane).data + i);
      Transpose(square);
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        Store(to + (i + lane) * stride + j, square[lane]);
    }
  }
  for (std::int64_t j = 0; j < columns; ++j) {
    const float* const column = from.From(0, j).data;
#pragma clang loop vectorize(disable)
    for (std::int64_t i = j < whole_columns ? whole_rows : 0; i < rows; ++i)
      to[i * stride + j] = column[i];
  }
}

}  // namespace

std::int64_t Tile::MostColumns() {
  return std::int64_t{ActiveLanes()} * MostVectors(ActiveLanes());
}

void Compute(const Tile& tile) {
  Vectorized([&tile]<typename V>() SCONCE_INLINE { ComputeAs<V>(tile); });
}

std::int64_t WholeVectors(std::int64_t floats) {
  return RoundUp(floats, ActiveLanes());
}

void CopyMatrix(Matrix from, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t stride) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    if (from.column_stride != 1)
      return CopyColumns<V>(from, rows, columns, to, stride);
    for (std::int64_t i = 0; i < rows; ++i) {
      ForEachVector<V>(columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
        part.Store(to + i * stride + j, part.Load(from.From(i, 0).data + j));
      });
    }
  });
}

}  // namespace sconce::internal::kernels
