#ifndef SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
#define SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/images/transform.h"

namespace sconce::internal {

// Looks at files before they are used, and learns what they have in common.
class ImageSurvey {
 public:
  // `config` must outlive this.
  explicit ImageSurvey(const ImagesConfig& config) : config_(config) {}

  // Reads each header, and fails for a bad file. It decodes the first 32 MiB of
  // files, and those that look cut short. With skip_corrupt it decodes every
  // file, and removes the bad ones from `paths`.
  absl::Status Add(std::vector<std::string>& paths);

  // A hash of the content of a file that was added, or of its size and three
  // pieces if it is large.
  std::uint64_t KeyOf(const std::string& path) const { return keys_.at(path); }

  void WarnOfSkipped() const;

  // Channels, height and width that suit the images so far.
  std::vector<std::int64_t> SuitableShape() const;

 private:
  const ImagesConfig& config_;
  absl::flat_hash_map<std::string, std::uint64_t> keys_;
  std::atomic<std::uint64_t> bytes_seen_ = 0;
  std::int64_t seen_ = 0;
  std::int64_t skipped_ = 0;
  std::optional<ImageShape> first_;
  bool all_grey_ = true;
  bool same_size_ = true;
};

// Decodes the files that `request` asks for. Throws for a bad one, naming it.
at::Tensor GatherImages(const std::vector<std::string>& paths,
                        const ImageTransform& transform,
                        const BatchRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
