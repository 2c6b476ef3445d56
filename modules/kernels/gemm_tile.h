// The innermost loops of gemm.cc.

#ifndef SCONCE_MODULES_KERNELS_GEMM_TILE_H_
#define SCONCE_MODULES_KERNELS_GEMM_TILE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// A tile's sums fill three quarters of the registers.
inline constexpr int kTileRows = 6;
template <typename V>
inline constexpr int kTileVectors = kLanes<V> == 16 ? 4 : 2;

// A whole product of kRows rows and kVectors vectors, with b's rows contiguous.
template <typename V, int kRows, int kVectors>
SCONCE_INLINE inline void MultiplyTile(const Product& tile) {
  constexpr std::int64_t kWidth = kLanes<V>;
  float* const c = tile.c;
  const std::int64_t c_stride = tile.c_stride;
  V sums[kRows][kVectors];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
#pragma unroll
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = 0.0f;
      if (j * kWidth % 16 == 0)
        __builtin_prefetch(c + i * c_stride + j * kWidth, 1);
    }
  }
  Matrix a = tile.a;
  Matrix b = tile.b;
#pragma unroll 2
  for (std::int64_t left = tile.depth; left > 0; --left) {
    V row[kVectors];
#pragma unroll
    for (int j = 0; j < kVectors; ++j) row[j] = Load<V>(b.data + j * kWidth);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const V factor = a.data[i * a.row_stride];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * row[j];
    }
    a.data += a.column_stride;
    b.data += b.row_stride;
  }
  const auto for_each_sum = [&](const auto& body) SCONCE_INLINE {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kVectors; ++j)
        body(sums[i][j], i * c_stride, j * kWidth);
    }
  };
  if (const float* const bias = tile.bias) {
    for_each_sum([&](V& sum, std::int64_t, std::int64_t column)
                     SCONCE_INLINE { sum += Load<V>(bias + column); });
  }
  if (const float* const addend = tile.addend) {
    for_each_sum([&](V& sum, std::int64_t row, std::int64_t column)
                     SCONCE_INLINE { sum += Load<V>(addend + row + column); });
  }
  if (tile.relu) {
    for_each_sum([&](V& sum, std::int64_t, std::int64_t)
                     SCONCE_INLINE { sum = Max(V(0.0f), sum); });
  }
  for_each_sum([&](V& sum, std::int64_t row, std::int64_t column)
                   SCONCE_INLINE { Store(c + row + column, sum); });
}

// MultiplyTile for any size up to a full tile's.
template <typename V>
SCONCE_INLINE inline void MultiplyTileOfSize(const Product& tile,
                                             std::int64_t rows,
                                             std::int64_t vectors) {
  static constexpr auto kKernels = []<int... kSize>(
                                       std::integer_sequence<int, kSize...>) {
    return std::array<void (*)(const Product&), sizeof...(kSize)>{
        [](const Product& part) {
          VectorizedAs<V>([&part]<typename>() SCONCE_INLINE {
            MultiplyTile<V, kSize % kTileRows + 1, kSize / kTileRows + 1>(part);
          });
        }...};
  }(std::make_integer_sequence<int, kTileRows * kTileVectors<V>>());
  kKernels[(vectors - 1) * kTileRows + rows - 1](tile);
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
