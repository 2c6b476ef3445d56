// These functions read how `torch.export.save` describes tensors.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_EXPORTED_TENSORS_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_EXPORTED_TENSORS_H_

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/torch/pickle_catalog.h"

namespace sconce {

// Returns the type that has this number in an archive. It throws for an unknown
// one.
at::ScalarType ExportedScalarType(std::int64_t number);

// `table` is the JSON that names each tensor's record, under `folder`.
absl::StatusOr<Catalog> CatalogExportedTensors(std::string_view table,
                                               std::string_view folder,
                                               StorageRecords& records,
                                               std::uint64_t file_bytes);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_EXPORTED_TENSORS_H_
