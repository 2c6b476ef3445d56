#include "sconce/trainer/load/named_axis.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace sconce::internal {

NamedAxis::NamedAxis(const std::vector<std::string>& former,
                     const std::vector<std::string>& now)
    : former_size_(std::ssize(former)),
      size_(std::ssize(now)),
      has_changed_(!former.empty() && !now.empty() && former != now) {
  absl::flat_hash_map<std::string_view, std::int64_t> positions;
  for (std::int64_t i = 0; i < former_size_; ++i)
    positions.emplace(former[i], i);
  for (std::int64_t i = 0; i < size_; ++i) {
    const auto found = positions.find(now[i]);
    if (found == positions.end()) continue;
    from_.push_back(found->second);
    to_.push_back(i);
  }
}

void NamedAxis::Rearrange(const TensorDict& fresh, const TensorDict& probe,
                          bool new_are_zero, TensorDict& saved) const {
  if (!has_changed_) return;
  const at::NoGradGuard no_grad;
  bool was_found = false;
  saved.Transform([&](const std::string& name, const at::Tensor& stored) {
    const at::Tensor* const own = fresh.Find(name);
    const at::Tensor* const larger = probe.Find(name);
    at::Tensor tensor = stored;
    if (own == nullptr || larger == nullptr || own->dim() != tensor.dim() ||
        larger->dim() != tensor.dim())
      return tensor;
    for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
      if (own->size(dim) != size_ || larger->size(dim) != size_ + 1 ||
          tensor.size(dim) != former_size_)
        continue;
      was_found = true;
      std::vector<std::int64_t> sizes = tensor.sizes().vec();
      sizes[dim] = size_;
      const bool takes_fresh =
          own->sizes() == sizes && !(new_are_zero && tensor.dim() > 1);
      const at::Tensor base = takes_fresh ? own->to(tensor.options())
                                          : at::zeros(sizes, tensor.options());
      tensor = base.index_copy(
          dim, at::tensor(to_, at::kLong),
          tensor.index_select(dim, at::tensor(from_, at::kLong)));
    }
    return tensor;
  });
  TORCH_CHECK(was_found || from_ == to_,
              "the data's classes, tokens or inputs stand in another order "
              "than the weights had, and the model's "
              "config fixes their number; leave that number unset, so that the "
              "weights can follow");
}

}  // namespace sconce::internal
