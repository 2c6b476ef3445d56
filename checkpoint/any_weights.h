#ifndef SCONCE_CHECKPOINT_ANY_WEIGHTS_H_
#define SCONCE_CHECKPOINT_ANY_WEIGHTS_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensor_file.h"  // IWYU pragma: export

namespace sconce {

// Reads weights from whatever holds them. A checkpoint's folder gives its
// "model" part, and a part's file inside one gives that part: verified, and
// with the metadata "epoch" and "step". A run's folder gives its
// result. Any other path goes to `ReadWeights`.
absl::StatusOr<TensorFile> ReadAnyWeights(const std::filesystem::path& path,
                                          const ReadOptions& options = {});

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_ANY_WEIGHTS_H_
