#ifndef SCONCE_TRAINER_DATA_ARRAYS_NUMBERS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_NUMBERS_H_

#include <ATen/core/Tensor.h>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/arrays/array_file.h"

namespace sconce::internal {

// Throws, naming the row, unless `fits` holds throughout each of `indices`.
void CheckRows(const SourcedArray& array, const at::Tensor& indices,
               const at::Tensor& fits, const char* cause);

// Rows in float32, or in float64 if that could lose digits. Throws, naming the
// row, for a value that is not finite in float32.
at::Tensor ReadNumbers(const SourcedArray& array, const at::Tensor& indices);

// Rows in int64. Throws, naming the row, for a value that is not whole.
at::Tensor ReadWholeNumbers(const SourcedArray& array,
                            const at::Tensor& indices);

// Calls `visit` with a megabyte or so of `indices` at a time, until it returns
// false. Returns whether it never did.
bool ForEachPart(const SourcedArray& array, const at::Tensor& indices,
                 absl::FunctionRef<bool(const at::Tensor&)> visit);

// Of each value in a row, in float64.
struct Moments {
  at::Tensor mean;
  // 1 for a value that never varies.
  at::Tensor deviation;
};

// Calls `read` for a few of `indices` at a time. It may give up to `most_rows`
// rows for each.
Moments MomentsOf(absl::FunctionRef<at::Tensor(const at::Tensor&)> read,
                  const at::Tensor& indices, std::int64_t most_rows = 1);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_NUMBERS_H_
