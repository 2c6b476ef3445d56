// The three transforms of winograd.cc, which follow from Toom and Cook's
// interpolation at five points and at infinity.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_TRANSFORMS_H_
#define SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_TRANSFORMS_H_

#include <array>
#include <cstddef>

#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

inline constexpr int kSide = 6;

template <std::size_t kRows, std::size_t kColumns>
using Table = std::array<std::array<double, kColumns>, kRows>;

// These round several times less than 1 and 2 do.
inline constexpr std::array<double, kSide - 1> kPoints = {0, 0.625, -0.625, 1.5,
                                                          -1.5};

// Each row has the coefficients of the polynomial whose roots are all the
// points but that row's.
constexpr Table<kSide, kSide> InputTable() {
  Table<kSide, kSide> table = {};
  for (std::size_t row = 0; row < kSide; ++row) {
    table[row][0] = 1;
    for (std::size_t root = 0; root < kPoints.size(); ++root) {
      for (std::size_t i = kSide; root != row && i-- > 0;)
        table[row][i] =
            (i > 0 ? table[row][i - 1] : 0) - kPoints[root] * table[row][i];
    }
  }
  return table;
}

// Each row has the powers of its point. If `divides`, they are divided by its
// distances from the others.
template <std::size_t kColumns>
constexpr Table<kSide, kColumns> Powers(bool divides) {
  Table<kSide, kColumns> table = {};
  for (std::size_t row = 0; row < kPoints.size(); ++row) {
    table[row][0] = 1;
    for (const double other : kPoints) {
      if (divides && other != kPoints[row])
        table[row][0] /= kPoints[row] - other;
    }
    for (std::size_t i = 1; i < kColumns; ++i)
      table[row][i] = table[row][i - 1] * kPoints[row];
  }
  table.back().back() = 1;
  return table;
}

template <std::size_t kRows, std::size_t kColumns>
constexpr Table<kColumns, kRows> Transposed(
    const Table<kRows, kColumns>& table) {
  Table<kColumns, kRows> transposed = {};
  for (std::size_t i = 0; i < kRows; ++i) {
    for (std::size_t j = 0; j < kColumns; ++j) transposed[j][i] = table[i][j];
  }
  return transposed;
}

inline constexpr auto kOfInput = InputTable();
inline constexpr auto kOfWeight = Powers<3>(/*divides=*/true);
inline constexpr auto kOfGradient = Powers<4>(/*divides=*/false);
inline constexpr auto kToResult = Transposed(kOfGradient);
inline constexpr auto kToWeight = Transposed(kOfWeight);

template <const auto& kTable, typename V, std::size_t kCount>
SCONCE_INLINE inline V Combine(std::size_t row, const V (&values)[kCount]) {
  // Adding to this zero is no operation.
  V sum = -0.0f;
#pragma unroll
  for (std::size_t i = 0; i < kCount; ++i) {
    if (kTable[row][i] != 0)
      sum += static_cast<float>(kTable[row][i]) * values[i];
  }
  return sum;
}

// Multiplies the square of `load(i, j)` by the table on the left, and by its
// transpose on the right. Each result goes to `store(i, j, value)`.
template <const auto& kTable, typename V, typename Load, typename Store>
SCONCE_INLINE inline void Transform(const Load& load, const Store& store) {
  constexpr int kTo = kTable.size();
  constexpr int kFrom = kTable[0].size();
  V half[kTo][kFrom];
#pragma nounroll
  for (int j = 0; j < kFrom; ++j) {
    V column[kFrom];
#pragma unroll
    for (int i = 0; i < kFrom; ++i) column[i] = load(i, j);
#pragma unroll
    for (int i = 0; i < kTo; ++i) half[i][j] = Combine<kTable>(i, column);
  }
#pragma nounroll
  for (int i = 0; i < kTo; ++i) {
    V row[kFrom];
#pragma unroll
    for (int j = 0; j < kFrom; ++j) row[j] = half[i][j];
#pragma unroll
    for (int j = 0; j < kTo; ++j) store(i, j, Combine<kTable>(j, row));
  }
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_WINOGRAD_TRANSFORMS_H_
