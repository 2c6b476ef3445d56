#ifndef SCONCE_MODULES_KERNELS_MATRIX_H_
#define SCONCE_MODULES_KERNELS_MATRIX_H_

#include <cstdint>

namespace sconce::internal::kernels {

// Element (i, j) is at data[i * row_stride + j * column_stride].
struct Matrix {
  Matrix Transposed() const { return {data, column_stride, row_stride}; }
  Matrix From(std::int64_t row, std::int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride,
            column_stride};
  }

  const float* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_MATRIX_H_
