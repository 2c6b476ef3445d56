// These functions read and write weights in the files that Python uses.
// docs/weights.md describes the formats and their limits.

#ifndef SCONCE_CHECKPOINT_FORMATS_WEIGHTS_H_
#define SCONCE_CHECKPOINT_FORMATS_WEIGHTS_H_

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Reads a safetensors file, a `torch.save` file, an index of shards, or a
// folder that holds one of them under its usual name. The content tells the
// format. No code in a file is ever run.
//
// Of a training checkpoint it gives the weights alone, from "state_dict",
// "model_state_dict" or "model". Other nested dictionaries give dotted names.
// "_orig_mod." is removed from names, and so is a "module." that starts all of
// them, before or after the prefix. The prefix is looked for among these names
// and then among the verbatim ones. If neither has it, the error is NotFound
// and lists the choices.
absl::StatusOr<TensorFile> ReadWeights(const std::filesystem::path& path,
                                       const ReadOptions& options = {});

// Replaces `path` atomically. Its extension chooses the format: ".safetensors",
// or ".pt", ".pth" or ".bin" for `torch.load(weights_only=True)`.
absl::Status WriteWeights(const TensorFile& content,
                          const std::filesystem::path& path);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_WEIGHTS_H_
