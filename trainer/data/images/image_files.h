#ifndef SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
#define SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/images/transform.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/new_inputs.h"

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

// Image files without targets, which a subclass may add.
class ImageFiles : public NewInputs, public NamedSamples {
 public:
  ImageFiles(std::filesystem::path root, std::vector<std::string> paths,
             ImageTransform transform)
      : transform_(std::move(transform)),
        root_(std::move(root)),
        paths_(std::move(paths)) {}

  std::int64_t size() const override { return std::ssize(paths_); }
  bool worth_prefetching() const override { return true; }
  // Throws for a bad file, naming it.
  TensorDict Gather(const BatchRequest& request) override;
  // Both give the path from the root.
  std::string SampleName(std::int64_t index) const override;
  std::string NameOf(std::int64_t index) const override {
    return SampleName(index);
  }

 protected:
  const ImageTransform& transform() const { return transform_; }

 private:
  ImageTransform transform_;
  std::filesystem::path root_;
  std::vector<std::string> paths_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_IMAGE_FILES_H_
