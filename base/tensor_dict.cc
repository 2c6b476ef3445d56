#include "sconce/base/tensor_dict.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce {
namespace {

constexpr std::size_t kMostEntriesToScan = 8;

}  // namespace

TensorDict::TensorDict(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [name, tensor] : entries) Set(name, tensor);
}

void TensorDict::Set(std::string name, at::Tensor tensor) {
  if (const std::size_t index = IndexOf(name); index < size()) {
    entries_[index].second = std::move(tensor);
    return;
  }
  entries_.emplace_back(std::move(name), std::move(tensor));
  if (size() <= kMostEntriesToScan) return;
  for (std::size_t i = index_.size(); i < size(); ++i) {
    index_.emplace(entries_[i].first, i);
  }
}

const at::Tensor* TensorDict::Find(std::string_view name) const {
  const std::size_t index = IndexOf(name);
  return index < size() ? &entries_[index].second : nullptr;
}

const at::Tensor& TensorDict::at(std::string_view name) const {
  if (const at::Tensor* tensor = Find(name)) return *tensor;
  throw std::out_of_range(absl::StrCat("no tensor named \"", name, "\" among [",
                                       absl::StrJoin(names(), ", "), "]"));
}

TensorDict TensorDict::Under(std::string_view prefix) const {
  TensorDict part;
  for (const auto& [name, tensor] : entries_) {
    if (name.starts_with(prefix)) part.Set(name.substr(prefix.size()), tensor);
  }
  return part;
}

void TensorDict::Merge(const TensorDict& other, std::string_view prefix) {
  // By index, since `other` may be this dictionary.
  for (std::size_t i = 0, count = other.size(); i < count; ++i) {
    Set(absl::StrCat(prefix, other.entries_[i].first),
        other.entries_[i].second);
  }
}

std::vector<std::string> TensorDict::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Entry& entry : entries_) names.push_back(entry.first);
  return names;
}

std::size_t TensorDict::IndexOf(std::string_view name) const {
  if (!index_.empty()) {
    const auto found = index_.find(name);
    return found == index_.end() ? size() : found->second;
  }
  std::size_t index = 0;
  while (index < size() && entries_[index].first != name) ++index;
  return index;
}

}  // namespace sconce
