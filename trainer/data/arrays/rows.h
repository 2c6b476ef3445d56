// From arrays to tensors.

#ifndef SCONCE_TRAINER_DATA_ARRAYS_ROWS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_ROWS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {

// A page fault in a mapped file reads megabytes around it. Pages that were
// asked for beforehand are read alone, and all of a batch's at once. The rows
// are as below.
void AskForPages(const Array& array, const at::Tensor& starts,
                 std::int64_t count);

// Copies `count` rows from each of `starts` on, in the array's type of number.
// The shape is [starts, count, a row's...]. Throws for a row out of range. Of a
// large mapped file, it reads only the pages that hold those rows.
at::Tensor ReadRuns(const Array& array, const at::Tensor& starts,
                    std::int64_t count);

inline at::Tensor ReadRows(const Array& array, const at::Tensor& indices) {
  return ReadRuns(array, indices, 1).squeeze(1);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_ROWS_H_
