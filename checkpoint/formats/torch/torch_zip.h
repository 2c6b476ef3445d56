#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_

#include <string>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"

namespace sconce {

// Reads the format of `torch.save` since PyTorch 1.6: a zip archive whose one
// folder holds `data.pkl`, and a record under `data/` for each storage. A
// storage's CRC is checked when it is read, and every other record's at once.
// A TorchScript archive is such a file with `constants.pkl` and `code/` too.
absl::StatusOr<Catalog> CatalogTorchZip(const ReadableFile& file);

// What `torch.export.save` writes since PyTorch 2.9. CatalogTorchZip gives its
// weights.
struct ExportedArchive {
  // The graph and its signature, as JSON.
  std::string program;
  Catalog weights;
  // Plain tensor attributes, and buffers that are not persistent.
  Catalog constants;
  // A `torch.save` file of the example's arguments and keyword arguments, if it
  // is asked for.
  std::string sample_inputs;
};

absl::StatusOr<ExportedArchive> OpenExportedArchive(
    const ReadableFile& file, bool with_sample_inputs = false);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_ZIP_H_
