#ifndef SCONCE_CHECKPOINT_FORMATS_WEIGHTS_READER_H_
#define SCONCE_CHECKPOINT_FORMATS_WEIGHTS_READER_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Opens a shard by its path from the index's folder.
using ShardOpener =
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<ReadableFile>>(
        const std::string& shard)>;

// Acts as ReadWeights for a file that is open. Errors do not name it.
absl::StatusOr<TensorFile> ReadOpenWeights(const ReadableFile& file,
                                           ShardOpener open_shard,
                                           const ReadOptions& options);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_WEIGHTS_READER_H_
