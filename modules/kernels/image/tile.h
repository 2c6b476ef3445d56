// The innermost loops of convolutions: a product whose left factor is read in
// place through a table of offsets, so that no image is ever unfolded.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_TILE_H_
#define SCONCE_MODULES_KERNELS_IMAGE_TILE_H_

#include <array>
#include <cstdint>
#include <span>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// For each k in `range`, adds sources[i][offsets[k]] times row k of `panel` to
// sums[i].
template <typename V, int kRows, int kVectors>
SCONCE_INLINE inline void AddProducts(V (&sums)[kRows][kVectors],
                                      const float* const* sources,
                                      const std::int32_t* offsets,
                                      const float* panel, Range range) {
#pragma unroll 2
  for (std::int64_t k = range.begin; k < range.end; ++k) {
    const std::int64_t offset = offsets[k];
    V row[kVectors];
#pragma unroll
    for (int j = 0; j < kVectors; ++j)
      row[j] = Load<V>(panel + (k * kVectors + j) * kLanes<V>);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const V factor = sources[i][offset];
#pragma unroll
      for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * row[j];
    }
  }
}

// targets[i][j] = the sum, over each k in `segments`, of
// sources[i][offsets[k]] * panel[k * WholeVectors(columns) + j].
struct Tile {
  static constexpr int kMostRows = 6;
  static std::int64_t MostColumns();

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::array<const float*, kMostRows> sources = {};
  std::array<float*, kMostRows> targets = {};
  const std::int32_t* offsets = nullptr;
  const float* panel = nullptr;
  std::span<const Range> segments;
  // Null, or what to add to each row.
  const float* bias = nullptr;
  // Whether to add to the targets instead, without the bias.
  bool accumulate = false;
};

void Compute(const Tile& tile);

// Rounds up to the active instruction set's vectors.
std::int64_t WholeVectors(std::int64_t floats);

// Copies to rows that are `stride` apart. One of the strides of `from` is 1.
void CopyMatrix(Matrix from, std::int64_t rows, std::int64_t columns, float* to,
                std::int64_t stride);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_TILE_H_
