#ifndef SCONCE_CHECKPOINT_STORE_H_
#define SCONCE_CHECKPOINT_STORE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint.h"  // IWYU pragma: export
#include "sconce/checkpoint/retention.h"   // IWYU pragma: export

namespace sconce {

class BackgroundSaver;

struct SaveOptions {
  // Runs on the background thread before the checkpoint appears. If it fails,
  // so does the save.
  std::function<absl::Status()> before_publish;
  // It is for the trainer, and may change.
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  internal::StagedShards shards = {};
};

struct DamagedCheckpoint {
  // It now lies here.
  std::filesystem::path path;
  // Names the file, at its former place if it was set aside, and the cause.
  absl::Status cause;
};

struct NewestCheckpoint {
  // It is empty if the folder never held a step checkpoint.
  std::optional<Checkpoint> checkpoint;
  std::filesystem::path path;
  // These newer ones were damaged, and are now named damaged_step_N.
  std::vector<DamagedCheckpoint> set_aside;
};

struct RankedCheckpoints {
  // These have a score other than NaN, best first. Only their manifests were
  // verified.
  std::vector<std::filesystem::path> paths;
  // These have no known score, since their manifest is damaged.
  std::vector<DamagedCheckpoint> damaged;
};

// A store saves checkpoints to a folder in the background, and rotates them.
// One thread uses a store, and one store at a time saves to or resumes from a
// folder.
//
// A save returns once it has copied the tensors, which may then change. It
// first waits for the save before it, so there is one copy at most. A
// background error is held until `Wait`, a save or `LoadNewest` returns it,
// doing nothing else; the store then works again.
class CheckpointStore {
 public:
  using Path = std::filesystem::path;

  // Touches no file. `files` must outlive the store.
  CheckpointStore(FileSystem& files, Path folder, RetentionPolicy policy = {});
  // Waits for the last save, and logs an error that nobody has seen.
  ~CheckpointStore();

  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;

  // Saves to `PathOf(checkpoint.step)`, replacing a checkpoint of that step,
  // and then deletes those that the policy does not keep.
  absl::Status Save(const Checkpoint& checkpoint, SaveOptions options = {});

  // Saves to FOLDER/NAME, which is returned and never rotated away. An empty
  // name stands for a timestamp, and an empty folder for the store's own.
  absl::StatusOr<Path> SaveAs(const Checkpoint& checkpoint,
                              const std::string& name = "",
                              const Path& folder = {},
                              SaveOptions options = {});

  // Gets the memory for a save like `checkpoint` ready in the background.
  // Without this, the first save waits for fresh pages, several times as long
  // as the copy takes. Fails for a tensor that cannot be saved.
  absl::Status Reserve(const Checkpoint& checkpoint);

  // Returns the background error so far. It never blocks, so each step may ask.
  absl::Status status() const;

  // Returns once all is on disk, or has failed.
  absl::Status Wait();

  // Loads the newest whole step checkpoint, and sets the damaged ones after it
  // aside. If none is whole it returns DataLoss and changes nothing.
  absl::StatusOr<NewestCheckpoint> LoadNewest(
      const CheckpointReadOptions& options = {});

  // Keeps this step's checkpoint until two newer ones are whole. `LoadNewest`
  // does so by itself; this is for a run that resumes from a given path.
  void MarkResumedFrom(std::int64_t step);

  // These two change nothing and do not wait for a save, so they may look at
  // the folder of a live run. `Newest` gives every step checkpoint, newest
  // first, without opening any.
  absl::StatusOr<RankedCheckpoints> Best() const;
  absl::StatusOr<std::vector<Path>> Newest() const;

  // Returns a path such as FOLDER/step_000000123.
  Path PathOf(std::int64_t step) const;

 private:
  FileSystem& files_;
  const Path folder_;
  const RetentionPolicy policy_;
  std::optional<std::int64_t> resumed_from_;
  // The background thread uses these for rotation.
  std::map<std::int64_t, std::optional<double>> known_scores_;
  std::unique_ptr<BackgroundSaver> saver_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_H_
