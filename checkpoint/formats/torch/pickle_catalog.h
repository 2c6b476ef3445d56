// Both containers of `torch.save` hold a pickle whose tensors are views of
// records stored beside it.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_CATALOG_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_CATALOG_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/pickled_tensor.h"

namespace sconce {

// A record holds the bytes of one storage.
struct StorageRecord {
  std::uint64_t position = 0;
  std::uint64_t bytes = 0;
  // Gives all the bytes as `count` elements of `type`.
  std::function<absl::StatusOr<at::Tensor>(std::int64_t count,
                                           at::ScalarType type)>
      read;
  // CatalogPickle sets this if a tensor views it.
  bool is_viewed = false;
};

using StorageRecords = absl::flat_hash_map<std::string, StorageRecord>;

// Returns the most bytes that a file may stand for through compression,
// expanded tensors, or tensors that share their storage.
std::uint64_t MostExpandedBytes(std::uint64_t file_bytes);

// Tensors that share a storage in the file share one when read.
absl::StatusOr<Catalog> CatalogPickle(const Pickle& pickle,
                                      StorageRecords& records,
                                      std::uint64_t file_bytes);

struct NamedView {
  std::string name;
  PickledTensor view;
};

// Does the same for views that no pickle describes.
absl::StatusOr<Catalog> CatalogViews(std::vector<NamedView> views,
                                     StorageRecords& records,
                                     std::uint64_t file_bytes);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_CATALOG_H_
