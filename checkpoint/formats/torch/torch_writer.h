#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_WRITER_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_WRITER_H_

#include "absl/status/status.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Writes what `torch.save` would for a `state_dict`, with the metadata in an
// attribute. Tied tensors are stored once and stay tied. Content that the
// format cannot hold is refused before the first byte.
absl::Status WriteTorchZip(const TensorFile& content, WritableFile& out);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_WRITER_H_
