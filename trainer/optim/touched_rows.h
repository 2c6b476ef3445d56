#ifndef SCONCE_TRAINER_OPTIM_TOUCHED_ROWS_H_
#define SCONCE_TRAINER_OPTIM_TOUCHED_ROWS_H_

#include <ATen/ATen.h>

#include <optional>

namespace sconce::internal {

// Reads and writes the rows, or elements, that a sparse gradient has.
class TouchedRows {
 public:
  explicit TouchedRows(const at::Tensor& gradient) {
    const at::Tensor summed = gradient.coalesce();
    gradient_ = summed._values();
    for (const at::Tensor& index : summed._indices().unbind())
      indices_.push_back(index);
  }

  // The gradient of each of them.
  const at::Tensor& gradient() const { return gradient_; }

  at::Tensor Read(const at::Tensor& table) const {
    return indices_.size() == 1 ? table.index_select(0, *indices_.get(0))
                                : at::index(table, indices_);
  }

  void Write(const at::Tensor& rows, at::Tensor table) const {
    at::index_put_(table, indices_, rows);
  }

 private:
  at::Tensor gradient_;
  c10::List<std::optional<at::Tensor>> indices_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_TOUCHED_ROWS_H_
