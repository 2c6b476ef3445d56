// Knows which tensors are growable, and tells whoever keeps something for each
// of their rows when those change. It goes by the tensor itself, since neither
// an optimizer nor a stock module has a place for this.

#ifndef SCONCE_MODULES_TREE_ROW_CHANGES_H_
#define SCONCE_MODULES_TREE_ROW_CHANGES_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>

namespace sconce::internal {

struct RowChange {
  std::int64_t former_rows = 0;
  // Listeners get it as indices.
  at::Tensor keep;
  at::Tensor appended;

  // Makes the change to `tensor` in place, with `new_rows` at its end. One that
  // lacks the former rows is out of date already, and is left alone.
  void ApplyTo(const at::Tensor& tensor, const at::Tensor& new_rows) const;
};

void DeclareGrowable(const at::Tensor& tensor);
bool IsGrowable(const at::Tensor& tensor);

// These call a function for as long as their result lives, which is null for a
// tensor that is not growable. The first may alter a change before it is made.
std::shared_ptr<void> BeforeRowChange(const at::Tensor& tensor,
                                      std::function<void(RowChange&)> arbiter);
std::shared_ptr<void> AfterRowChange(
    const at::Tensor& tensor, std::function<void(const RowChange&)> listener);

// These make those calls.
void AgreeOnRowChange(const at::Tensor& tensor, RowChange& change);
void AnnounceRowChange(const at::Tensor& tensor, const RowChange& change);

// Gives `tensor` the memory of `data`, which may have another shape.
void ReplaceData(const at::Tensor& tensor, const at::Tensor& data);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_ROW_CHANGES_H_
