// These functions read and write the format of Python's `safetensors`.

#ifndef SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_H_
#define SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Appends `content` to `out`, which it neither syncs nor closes. Equal content
// gives equal bytes. Tensors may have any strides and device; at most one is
// copied at a time, and a tied one is written under each of its names. Content
// that the format cannot hold is refused before the first byte.
//
// Transformers needs the metadata "format": "pt", so it is added if no format
// is given. Reading leaves it out again.
absl::Status WriteSafetensors(const TensorFile& content, WritableFile& out);

// Returns the tensors in the order of the file's header, with their names as
// stored. Errors start with `name`. The file is read in ascending order of
// offset and no byte twice; without a prefix, every byte is read. A prefix that
// matches nothing gives no tensors.
absl::StatusOr<TensorFile> ReadSafetensors(const ReadableFile& file,
                                           std::string_view name,
                                           const ReadOptions& options = {});

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_H_
