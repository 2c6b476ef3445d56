// The matrix product of floats, on raw memory.

#ifndef SCONCE_MODULES_KERNELS_GEMM_H_
#define SCONCE_MODULES_KERNELS_GEMM_H_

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

// c = a b + bias + addend, where a is rows by depth and b is depth by columns.
// `depth` is at least 1. It is fastest if b's column_stride is 1.
struct Product {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Matrix a;
  Matrix b;
  float* c = nullptr;
  // From row to row.
  std::int64_t c_stride = 0;
  // Null, or one value for each column.
  const float* bias = nullptr;
  // Null, or laid out like c. To accumulate, it is c itself.
  const float* addend = nullptr;
  // Negative results become 0.
  bool relu = false;
};

// On as many threads as its size pays for. The result does not depend on that.
void Multiply(const Product& product);

// On this thread alone.
void MultiplyHere(const Product& product);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_GEMM_H_
