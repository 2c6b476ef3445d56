#include "sconce/modules/kernels/image/sparse_rows.h"

#include "sconce/modules/kernels/image/geometry.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

// Enough to hide an addition's latency.
constexpr int kMostVectors = 8;

template <typename V, int kVectors = kMostVectors>
SCONCE_INLINE inline void AddVectors(const SparseRows& matrix,
                                     const float* from, float* to,
                                     std::int64_t vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return AddVectors<V, kVectors - 1>(matrix, from, to, vectors);
  }
  constexpr std::int64_t kWidth = kLanes<V>;
  const SparseRows::Term* const terms = matrix.terms.data();
  for (const SparseRows::Row row : matrix.rows) {
    V sums[kVectors] = {};
#pragma nounroll
    for (const SparseRows::Term* term = terms + row.begin;
         term != terms + row.end; ++term) {
      const float* const source = from + term->offset;
#pragma unroll
      for (int j = 0; j < kVectors; ++j)
        sums[j] += term->factor * Load<V>(source + j * kWidth);
    }
    float* const target = to + row.target;
#pragma unroll
    for (int j = 0; j < kVectors; ++j)
      Store(target + j * kWidth, Load<V>(target + j * kWidth) + sums[j]);
  }
}

}  // namespace

void SparseRows::AddProduct(const float* from, float* to,
                            std::int64_t floats) const {
  Vectorized([=, this]<typename V>() SCONCE_INLINE {
    for (std::int64_t done = 0; done < floats;) {
      const std::int64_t left = (floats - done) / kLanes<V>;
      const std::int64_t vectors = PartsOf(left, PartsOf(left, kMostVectors));
      AddVectors<V>(*this, from + done, to + done, vectors);
      done += vectors * kLanes<V>;
    }
  });
}

}  // namespace sconce::internal::kernels
