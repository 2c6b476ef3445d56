#include "sconce/modules/growth.h"

#include <ATen/ATen.h>

#include <cstdint>

#include "sconce/modules/tree/row_changes.h"

namespace sconce {
namespace {

at::Tensor RowsToKeep(const at::Tensor& keep, std::int64_t rows) {
  if (keep.scalar_type() == at::kBool) {
    TORCH_CHECK(keep.dim() == 1 && keep.size(0) == rows, "a mask of shape ",
                keep.sizes(), " cannot choose among ", rows, " rows");
    return keep.nonzero().flatten();
  }
  TORCH_CHECK(keep.dim() == 1 && (keep.scalar_type() == at::kLong ||
                                  keep.scalar_type() == at::kInt),
              "the rows to keep must be a boolean mask or a list of indices");
  TORCH_CHECK(((keep >= 0) & (keep < rows)).all().item<bool>(),
              "the rows to keep must be at least 0 and below ", rows);
  return keep;
}

}  // namespace

at::Tensor Growable(at::Tensor tensor) {
  TORCH_CHECK(
      tensor.defined() && tensor.dim() > 0 && tensor.layout() == at::kStrided,
      "only a dense tensor with rows can be growable");
  internal::DeclareGrowable(tensor);
  return tensor;
}

void KeepAndAppendRows(const at::Tensor& tensor, const at::Tensor& keep,
                       const at::Tensor& appended) {
  TORCH_CHECK(internal::IsGrowable(tensor),
              "the tensor's rows are fixed; pass it to Growable in its "
              "module's constructor, so that its checkpoints can be loaded");
  const at::NoGradGuard no_grad;
  internal::RowChange change = {
      .former_rows = tensor.size(0),
      .keep = keep.defined() ? keep : at::arange(tensor.size(0)),
      .appended =
          (appended.defined() ? appended : tensor.slice(0, 0, 0)).detach()};
  internal::AgreeOnRowChange(tensor, change);
  change.keep = RowsToKeep(change.keep, change.former_rows);
  TORCH_CHECK(change.appended.dim() == tensor.dim() &&
                  change.appended.sizes().slice(1) == tensor.sizes().slice(1),
              "rows of shape ", change.appended.sizes(),
              " cannot be appended to a tensor of shape ", tensor.sizes());
  change.appended = change.appended.to(tensor);
  change.ApplyTo(tensor, change.appended);
  internal::AnnounceRowChange(tensor, change);
}

}  // namespace sconce
