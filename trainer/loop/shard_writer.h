#ifndef SCONCE_TRAINER_LOOP_SHARD_WRITER_H_
#define SCONCE_TRAINER_LOOP_SHARD_WRITER_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/trainer/state/components.h"

namespace sconce::internal {

// Has every rank write its shards of a checkpoint into a hidden folder, from
// which rank 0's save then takes them.
class ShardWriter {
 public:
  using Shards = std::map<std::string, TensorFile>;

  ShardWriter(const Components& run, FileSystem& files)
      : run_(run), files_(files) {}

  // Returns the shards in `checkpoint` by part, and leaves placeholders.
  Shards Take(Checkpoint& checkpoint) const;

  // Other ranks call Serve while rank 0 calls Stage, any number of times, and
  // then Dismiss. `parent` is the folder that will hold the checkpoint.
  void Serve(absl::FunctionRef<Shards(bool weights_only)> capture);
  absl::StatusOr<StagedShards> Stage(const Shards& own, bool weights_only,
                                     const std::filesystem::path& parent);
  void Dismiss();

  // Deletes what saves that were cut short have left in `parent`.
  absl::Status Tidy(const std::filesystem::path& parent);

 private:
  // Returns every rank's files, or its error, to rank 0.
  std::vector<TensorFile> Write(const Shards& own,
                                const std::filesystem::path& folder);

  const Components& run_;
  FileSystem& files_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_SHARD_WRITER_H_
