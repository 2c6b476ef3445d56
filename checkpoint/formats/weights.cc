#include "sconce/checkpoint/formats/weights.h"

#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"

namespace sconce {

absl::StatusOr<TensorFile> ReadWeights(const std::filesystem::path& path,
                                       const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const auto file,
                        LocalFileSystem().OpenForReading(path));
  return ReadSafetensors(*file, path.string(), options);
}

absl::Status WriteWeights(const TensorFile& content,
                          const std::filesystem::path& path) {
  return WriteFileAtomically(LocalFileSystem(), path, [&](WritableFile& out) {
    return WriteSafetensors(content, out);
  });
}

}  // namespace sconce
