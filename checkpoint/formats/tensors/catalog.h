// A catalog says what a file holds, before any of its tensors is read.

#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_CATALOG_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_CATALOG_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// This entry of the metadata marks a part of a sharded checkpoint, whose values
// are in other files.
inline constexpr char kPlaceholdersKey[] = "sconce.placeholders";

struct StoredTensor {
  std::string name;
  // Tensors are read in ascending order of this.
  std::uint64_t position = 0;
  // Gives the tensor on the options' device and in their type. May throw. All
  // calls into one catalog must pass the same options.
  std::function<absl::StatusOr<at::Tensor>(const ReadOptions&)> read;
};

// Refers to the files that it was made from, which must outlive it.
struct Catalog {
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
  // The weights' names start with this, if the file holds other state too.
  std::string weights_prefix;
};

// Reads the tensors under the options' prefix. Refuses a name that comes twice.
absl::StatusOr<TensorFile> ReadCatalog(const Catalog& catalog,
                                       const ReadOptions& options);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_CATALOG_H_
