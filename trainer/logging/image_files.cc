#include "sconce/trainer/logging/image_files.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/png_codec.h"
#include "sconce/trainer/logging/step_files.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kSuffix = ".png";
constexpr std::string_view kFolderOfEmptyName = "%";

Path ImagesFolder(const Path& run_dir) {
  return run_dir / kLoggedName / "images";
}

absl::StatusOr<std::vector<Path>> ImageFolders(FileSystem& files,
                                               const Path& run_dir) {
  std::vector<Path> folders;
  const auto names = files.List(ImagesFolder(run_dir));
  if (absl::IsNotFound(names.status())) return folders;
  ABSL_RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    Path path = ImagesFolder(run_dir) / name;
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
    if (kind == FileKind::kFolder) folders.push_back(std::move(path));
  }
  return folders;
}

}  // namespace

std::string ImageFolderName(std::string_view name) {
  constexpr std::size_t kMostBytes = 200;
  if (name.empty()) return std::string(kFolderOfEmptyName);
  std::string folder;
  for (std::string_view rest = name; !rest.empty();) {
    if (folder.size() >= kMostBytes) {
      return absl::StrFormat("%s~%08x", folder, Crc32c(name));
    }
    const char first = rest.front();
    if (const std::string_view from = rest;
        !absl::ascii_isascii(first) && TakeCharacter(rest).has_value()) {
      folder += from.substr(0, from.size() - rest.size());
      continue;
    }
    rest.remove_prefix(1);
    if (absl::ascii_isalnum(first) || first == '_' || first == '-') {
      folder += first;
    } else if (first == '/' && !folder.empty()) {
      // With no dot at its start, the folder is neither hidden nor "..".
      folder += '.';
    } else {
      absl::StrAppendFormat(&folder, "%%%02X",
                            static_cast<unsigned char>(first));
    }
  }
  return folder;
}

std::string ImageNameOf(std::string_view folder_name) {
  std::string name;
  if (folder_name == kFolderOfEmptyName) return name;
  for (std::size_t i = 0; i < folder_name.size(); ++i) {
    if (std::string byte;
        folder_name[i] == '%' &&
        absl::HexStringToBytes(folder_name.substr(i + 1, 2), &byte)) {
      name += byte;
      i += 2;
    } else {
      name += folder_name[i] == '.' ? '/' : folder_name[i];
    }
  }
  return name;
}

absl::Status WriteImageFiles(FileSystem& files, const Path& run_dir,
                             std::int64_t step, const TensorDict& images) {
  for (const auto& [name, image] : images) {
    if (std::max(image.size(1), image.size(2)) > kLongestPngSide) continue;
    std::string png;
    // NOLINTNEXTLINE(modernize-type-traits): it mistakes a structured binding.
    ABSL_RETURN_IF_ERROR(CatchAsStatus([&] { png = EncodePng(image); }));
    const Path folder = ImagesFolder(run_dir) / ImageFolderName(name);
    ABSL_RETURN_IF_ERROR(MakeFolders(files, folder));
    ABSL_RETURN_IF_ERROR(
        WriteFileAtomically(files, folder / StepFileName(step, kSuffix), png));
  }
  return absl::OkStatus();
}

absl::Status RemoveImageFilesAfter(FileSystem& files, const Path& run_dir,
                                   std::int64_t step) {
  ABSL_ASSIGN_OR_RETURN(const auto folders, ImageFolders(files, run_dir));
  for (const Path& folder : folders) {
    ABSL_RETURN_IF_ERROR(RemoveStepFilesAfter(files, folder, kSuffix, step));
    ABSL_ASSIGN_OR_RETURN(const auto left, files.List(folder));
    if (left.empty()) ABSL_RETURN_IF_ERROR(files.Remove(folder));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ImageFile>> LatestImageFiles(FileSystem& files,
                                                        const Path& run_dir) {
  ABSL_ASSIGN_OR_RETURN(const auto folders, ImageFolders(files, run_dir));
  std::vector<ImageFile> latest;
  for (const Path& folder : folders) {
    ABSL_ASSIGN_OR_RETURN(const auto names, files.List(folder));
    ImageFile last = {.step = -1};
    for (const std::string& name : names) {
      const std::int64_t step = StepOfFile(name, kSuffix).value_or(-1);
      if (step > last.step) last = {.step = step, .path = folder / name};
    }
    if (last.step >= 0) latest.push_back(std::move(last));
  }
  return latest;
}

}  // namespace sconce::internal
