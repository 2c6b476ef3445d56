#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_LEGACY_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_LEGACY_H_

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"

namespace sconce {

// Reads the format of `torch.save` before PyTorch 1.6. Five pickles come first:
// a magic number, a version, notes on the machine, the content, and the
// storages' keys. Each storage follows, as its number of elements and then the
// elements.
absl::StatusOr<Catalog> CatalogTorchLegacy(const ReadableFile& file);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_LEGACY_H_
