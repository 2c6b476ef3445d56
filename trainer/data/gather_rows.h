#ifndef SCONCE_TRAINER_DATA_GATHER_ROWS_H_
#define SCONCE_TRAINER_DATA_GATHER_ROWS_H_

#include <ATen/core/Tensor.h>

namespace sconce::internal {

// As `rows.index_select(0, indices)`, with `indices` on any device. Plain
// memory is copied directly, which for a small batch is several times as fast.
at::Tensor GatherRows(const at::Tensor& rows, const at::Tensor& indices);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_GATHER_ROWS_H_
