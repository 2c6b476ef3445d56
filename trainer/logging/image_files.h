// Each image that a run logs is also a PNG file in its folder, such as
// logged/images/val.model.view/step_000000012.png.

#ifndef SCONCE_TRAINER_LOGGING_IMAGE_FILES_H_
#define SCONCE_TRAINER_LOGGING_IMAGE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// Returns the name of the one folder that holds the images logged as `name`.
// Slashes become dots, and other punctuation is percent-encoded. A result of
// over 200 bytes is cut short, and ends in a checksum.
std::string ImageFolderName(std::string_view name);

// Undoes ImageFolderName, but for what that cut off.
std::string ImageNameOf(std::string_view folder_name);

// An image with a side that is too long for a PNG file is left out.
absl::Status WriteImageFiles(FileSystem& files,
                             const std::filesystem::path& run_dir,
                             std::int64_t step, const TensorDict& images);

absl::Status RemoveImageFilesAfter(FileSystem& files,
                                   const std::filesystem::path& run_dir,
                                   std::int64_t step);

struct ImageFile {
  std::int64_t step = 0;
  std::filesystem::path path;
};

// Returns the last file of each folder.
absl::StatusOr<std::vector<ImageFile>> LatestImageFiles(
    FileSystem& files, const std::filesystem::path& run_dir);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_IMAGE_FILES_H_
