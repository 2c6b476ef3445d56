#include "sconce/checkpoint/formats/torch/pickle_catalog.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/torch/pickle_paths.h"
#include "sconce/checkpoint/formats/torch/pickled_tensor.h"

namespace sconce {
namespace {

using Kind = PickleValue::Kind;

// A storage, read when its first tensor is.
struct LazyStorage {
  StorageRecord record;
  at::ScalarType type;
  at::Tensor elements;
};

absl::StatusOr<at::Tensor> ReadView(const PickledTensor& view,
                                    LazyStorage& storage,
                                    const ReadOptions& options) {
  if (!storage.elements.defined()) {
    const auto count = static_cast<std::int64_t>(storage.record.bytes /
                                                 c10::elementSize(view.type));
    ABSL_ASSIGN_OR_RETURN(const at::Tensor elements,
                          storage.record.read(count, view.type));
    // Converting the storage, not the view, keeps what is shared or expanded.
    storage.elements = Converted(elements, options);
  }
  if (ByteCount(view.shape, view.type) == 0) {
    return at::empty(view.shape, storage.elements.options());
  }
  at::Tensor tensor =
      storage.elements.as_strided(view.shape, view.strides, view.offset);
  if (view.is_conjugated) tensor = tensor.conj();
  if (view.is_negated) tensor = at::_neg_view(tensor);
  return tensor;
}

class Builder {
 public:
  Builder(StorageRecords& records, std::uint64_t file_bytes)
      : records_(records), most_bytes_(MostExpandedBytes(file_bytes)) {}

  absl::StatusOr<StoredTensor> Describe(const PickleValue& value) {
    absl::StatusOr<PickledTensor> view = ParseTensor(value);
    // It matters only to whoever asks for this tensor.
    if (absl::IsUnimplemented(view.status())) {
      return StoredTensor{
          .read = [error = absl::InvalidArgumentError(view.status().message())](
                      const ReadOptions&) { return error; }};
    }
    ABSL_RETURN_IF_ERROR(view.status());
    return Describe(*std::move(view));
  }

  absl::StatusOr<StoredTensor> Describe(PickledTensor view) {
    bytes_ += ByteCount(view.shape, view.type).value_or(0);
    if (bytes_ > most_bytes_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "with its shape ", ShapeText(view.shape), " the tensors claim ",
          bytes_, " bytes, more than the limit of ", most_bytes_,
          " for a file of this size"));
    }
    ABSL_ASSIGN_OR_RETURN(auto storage, StorageOf(view));
    view.storage = {};
    return StoredTensor{
        .position = storage->record.position,
        .read = [view = std::move(view), storage](const ReadOptions& options) {
          return ReadView(view, *storage, options);
        }};
  }

 private:
  absl::StatusOr<std::shared_ptr<LazyStorage>> StorageOf(
      const PickledTensor& view) {
    const PickledStorage& claimed = view.storage;
    const auto found = records_.find(claimed.key);
    if (found == records_.end()) {
      return absl::DataLossError(
          absl::StrCat("its storage ", Quoted(claimed.key), " is missing"));
    }
    StorageRecord& record = found->second;
    if (std::cmp_not_equal(record.bytes, claimed.bytes) ||
        record.bytes % c10::elementSize(view.type) != 0) {
      return absl::DataLossError(
          absl::StrCat("its storage claims ", claimed.bytes,
                       " bytes of whole elements, but has ", record.bytes));
    }
    record.is_viewed = true;
    auto& storage = storages_[claimed.key];
    // Only empty storages are ever saved under two types.
    if (storage == nullptr || record.bytes == 0) {
      storage = std::make_shared<LazyStorage>(
          LazyStorage{.record = record, .type = view.type});
    }
    if (storage->type == view.type) return storage;
    return absl::DataLossError("its storage is also used with another type");
  }

  StorageRecords& records_;
  absl::flat_hash_map<std::string, std::shared_ptr<LazyStorage>> storages_;
  std::uint64_t most_bytes_;
  std::uint64_t bytes_ = 0;
};

absl::StatusOr<std::map<std::string, std::string>> MetadataOf(
    const PickleValue& root) {
  std::map<std::string, std::string> metadata;
  const PickleValue* own = root.state == nullptr
                               ? nullptr
                               : root.state->Find(kPickledMetadataAttribute);
  if (own != nullptr && own->has_keys) {
    // A pickle can repeat a long string at almost no cost.
    constexpr std::size_t kMostBytes = 100'000'000;
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < own->items.size(); i += 2) {
      const std::string& key = own->items[i]->text;
      const std::string& value = own->items[i + 1]->text;
      bytes += key.size() + value.size();
      if (bytes > kMostBytes) {
        return absl::InvalidArgumentError(absl::StrCat(
            "has more than the limit of ", kMostBytes, " bytes of metadata"));
      }
      metadata[key] = value;
    }
  }
  for (const auto& [key, name] : {std::pair("epoch", "epoch"),
                                  {"step", "step"},
                                  {"global_step", "step"}}) {
    const PickleValue* value = root.Find(key);
    if (value != nullptr && value->kind == Kind::kInteger) {
      metadata[name] = absl::StrCat(value->integer);
    }
  }
  return metadata;
}

// The path to the weights of a training checkpoint, such as "state_dict.".
std::string WeightsPrefix(const PickleValue& root,
                          const std::vector<PicklePath>& paths) {
  constexpr int kMostWrappers = 4;
  std::string prefix;
  const PickleValue* wrapper = &root;
  const auto step_into = [&](std::string_view key) {
    const PickleValue* inner = wrapper->Find(key);
    std::string longer = absl::StrCat(prefix, key, ".");
    if (inner == nullptr || IsPickledTensor(*inner) ||
        std::ranges::none_of(paths, [&](const PicklePath& path) {
          return path.name.starts_with(longer);
        })) {
      return false;
    }
    wrapper = inner;
    prefix = std::move(longer);
    return true;
  };
  for (int i = 0; i < kMostWrappers; ++i) {
    if (!step_into("state_dict") && !step_into("model_state_dict") &&
        !step_into("model")) {
      break;
    }
  }
  return prefix;
}

}  // namespace

std::uint64_t MostExpandedBytes(std::uint64_t file_bytes) {
  return (std::uint64_t{256} << 20) + (128 * file_bytes);
}

absl::StatusOr<Catalog> CatalogViews(std::vector<NamedView> views,
                                     StorageRecords& records,
                                     std::uint64_t file_bytes) {
  Catalog catalog;
  Builder builder(records, file_bytes);
  for (NamedView& named : views) {
    absl::StatusOr<StoredTensor> tensor =
        builder.Describe(std::move(named.view));
    if (!tensor.ok())
      return WithContext(tensor.status(), "tensor " + Quoted(named.name));
    tensor->name = std::move(named.name);
    catalog.tensors.push_back(*std::move(tensor));
  }
  return catalog;
}

absl::StatusOr<Catalog> CatalogPickle(const Pickle& pickle,
                                      StorageRecords& records,
                                      std::uint64_t file_bytes) {
  const PickleValue& root = *pickle.root;
  ABSL_ASSIGN_OR_RETURN(std::vector<PicklePath> paths,
                        FindPaths(pickle, IsPickledTensor));
  if (IsPickledTensor(root)) paths.front().name = "tensor";
  // A model without parameters has an empty dictionary.
  if (paths.empty() && root.kind != Kind::kDict) {
    return absl::InvalidArgumentError(
        "holds no dictionary, list or module of tensors; save a state_dict()");
  }
  Catalog catalog = {.weights_prefix = WeightsPrefix(root, paths)};
  ABSL_ASSIGN_OR_RETURN(catalog.metadata, MetadataOf(root));
  Builder builder(records, file_bytes);
  for (auto& [name, value] : paths) {
    absl::StatusOr<StoredTensor> stored = builder.Describe(*value);
    if (!stored.ok()) {
      return WithContext(stored.status(), "tensor " + Quoted(name));
    }
    stored->name = std::move(name);
    catalog.tensors.push_back(*std::move(stored));
  }
  return catalog;
}

}  // namespace sconce
