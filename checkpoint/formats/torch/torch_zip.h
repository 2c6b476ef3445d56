#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"

namespace sconce {

// Reads the format of `torch.save` since PyTorch 1.6: a zip archive whose one
// folder holds `data.pkl`, and a record under `data/` for each storage. A
// storage's CRC is checked when it is read, and every other record's at once.
// A TorchScript archive is such a file with `constants.pkl` and `code/` too.
absl::StatusOr<Catalog> CatalogTorchZip(const ReadableFile& file);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_
