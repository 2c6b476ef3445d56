#ifndef SCONCE_BASE_TENSOR_DICT_H_
#define SCONCE_BASE_TENSOR_DICT_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace sconce {

// Names to tensors, in the order of insertion: a batch, a model's outputs, a
// module's state. A copy shares the tensors' memory.
class TensorDict {
 public:
  using Entry = std::pair<std::string, at::Tensor>;
  using const_iterator = std::vector<Entry>::const_iterator;

  TensorDict() = default;
  TensorDict(std::initializer_list<Entry> entries);

  // Adds an entry at the end, or replaces the tensor of an existing one.
  void Set(std::string name, at::Tensor tensor);

  // Returns null for an unknown name. `Set` invalidates the pointer.
  const at::Tensor* Find(std::string_view name) const;
  bool contains(std::string_view name) const { return Find(name) != nullptr; }

  // Throws for an unknown name, listing the known ones.
  const at::Tensor& at(std::string_view name) const;

  // The entries whose names start with `prefix`, with the prefix removed.
  TensorDict Under(std::string_view prefix) const;

  // Sets every entry of `other`, with `prefix` put before its name.
  void Merge(const TensorDict& other, std::string_view prefix = "");

  // Replaces each tensor with `function(name, tensor)`.
  template <typename Function>
  void Transform(Function&& function) {
    for (auto& [name, tensor] : entries_) {
      tensor = function(std::as_const(name), std::as_const(tensor));
    }
  }

  std::vector<std::string> names() const;
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const_iterator begin() const { return entries_.begin(); }
  const_iterator end() const { return entries_.end(); }

 private:
  std::size_t IndexOf(std::string_view name) const;

  std::vector<Entry> entries_;
  // Empty while there are so few entries that a scan is faster.
  absl::flat_hash_map<std::string, std::size_t> index_;
};

}  // namespace sconce

#endif  // SCONCE_BASE_TENSOR_DICT_H_
