// Finds images and their classes. Hidden files and folders are passed over, and
// links are followed.

#ifndef SCONCE_TRAINER_DATA_IMAGES_FOLDERS_H_
#define SCONCE_TRAINER_DATA_IMAGES_FOLDERS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sconce::internal {

// The paths of images, sorted, by the name of their class's folder.
struct ClassFolders {
  std::filesystem::path folder;
  std::map<std::string, std::vector<std::string>> images;
};

// `val` and `test` may have no classes.
struct ImageFolders {
  ClassFolders train;
  ClassFolders val;
  ClassFolders test;
};

// Which files count as images, by their names.
enum class ImageFormats : std::uint8_t { kAll, kJpegAndPng };

// Returns where a folder of that name belongs, or null.
ClassFolders ImageFolders::* SplitOf(const std::filesystem::path& folder);

void WarnOfUnused(const std::vector<std::string>& paths, std::string_view what);

// Both warn of the files that they leave out.
absl::StatusOr<ImageFolders> ListClasses(const std::filesystem::path& root,
                                         ImageFormats formats);
// All in and below a folder, sorted; or a file itself.
absl::StatusOr<std::vector<std::string>> ListImages(
    const std::filesystem::path& path,
    ImageFormats formats = ImageFormats::kAll);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_FOLDERS_H_
