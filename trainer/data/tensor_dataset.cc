#include "sconce/trainer/data/tensor_dataset.h"

#include <utility>

#include "sconce/trainer/data/gather_rows.h"

namespace sconce {

TensorDataset::TensorDataset(TensorDict tensors, Transform transform)
    : tensors_(std::move(tensors)), transform_(std::move(transform)) {
  TORCH_CHECK(!tensors_.empty(), "a TensorDataset needs a tensor");
  const auto& [first_name, first] = *tensors_.begin();
  for (const auto& [name, tensor] : tensors_) {
    TORCH_CHECK(tensor.defined() && tensor.dim() > 0, name, " has no rows");
    TORCH_CHECK(tensor.size(0) == first.size(0), name, " has ", tensor.size(0),
                " rows, but ", first_name, " has ", first.size(0));
  }
}

std::int64_t TensorDataset::size() const {
  return tensors_.begin()->second.size(0);
}

TensorDict TensorDataset::Gather(const BatchRequest& request) {
  TensorDict batch = tensors_;
  batch.Transform([&](const std::string& /*name*/, const at::Tensor& rows) {
    return internal::GatherRows(rows, request.indices);
  });
  if (transform_) transform_(request, batch);
  return batch;
}

}  // namespace sconce
