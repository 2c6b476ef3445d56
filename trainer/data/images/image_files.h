#ifndef SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
#define SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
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
  // files, those that look cut short, and those whose bit depth is wanted. With
  // skip_corrupt it decodes every file, and removes the bad ones from `paths`.
  absl::Status Add(std::vector<std::string>& paths);

  // A hash of the content of a file that was added, or of its size and three
  // pieces if it is large.
  std::uint64_t KeyOf(const std::string& path) const {
    return files_.at(path).key;
  }
  ImageShape ShapeOf(const std::string& path) const {
    return files_.at(path).shape;
  }

  void WarnOfSkipped() const;

  // Channels, height and width that suit the images so far.
  // `side` is for images that share no small size.
  std::vector<std::int64_t> SuitableShape(std::int64_t side) const;

  // Returns the config, with a bit_depth that suits the 16-bit images so far.
  ImagesConfig WithBitDepth() const;

 private:
  struct Facts {
    std::uint64_t key = 0;
    ImageShape shape;
    // 0 unless it has 16 bits, and the config leaves their depth open.
    int bit_depth = 0;
  };

  // Sets the key if the file can be read at all.
  absl::Status Inspect(const std::string& path, Facts& facts);

  const ImagesConfig& config_;
  absl::flat_hash_map<std::string, Facts> files_;
  int bit_depth_ = 0;
  std::atomic<std::uint64_t> bytes_seen_ = 0;
  std::int64_t seen_ = 0;
  std::int64_t skipped_ = 0;
  std::optional<ImageShape> first_;
  bool all_grey_ = true;
  bool same_size_ = true;
};

absl::StatusOr<std::string> ReadImageFile(const std::string& path);

// Calls `use` with the place in the batch, the bytes and the augmentation, if
// any, of each file that `request` asks for. It may use several threads. Throws
// for a failure, naming the file.
void ForEachFile(
    const std::vector<std::string>& paths, const BatchRequest& request,
    absl::FunctionRef<absl::Status(std::int64_t, std::string_view, SplitMix*)>
        use);

// Decodes the files that `request` asks for. Throws for a bad one, naming it.
at::Tensor GatherImages(const std::vector<std::string>& paths,
                        const ImageTransform& transform,
                        const BatchRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
