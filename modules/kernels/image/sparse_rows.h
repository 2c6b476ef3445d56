// The product of a sparse matrix and a dense one.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_SPARSE_ROWS_H_
#define SCONCE_MODULES_KERNELS_IMAGE_SPARSE_ROWS_H_

#include <cstdint>
#include <vector>

namespace sconce::internal::kernels {

struct SparseRows {
  struct Term {
    std::int32_t offset;
    float factor;
  };

  struct Row {
    // Of its terms.
    std::int32_t begin;
    std::int32_t end;
    std::int32_t target;
  };

  // For each row, each of its terms and each j below `floats`, a whole number
  // of vectors, adds factor * from[offset + j] to to[target + j].
  void AddProduct(const float* from, float* to, std::int64_t floats) const;

  std::vector<Term> terms;
  std::vector<Row> rows;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_SPARSE_ROWS_H_
