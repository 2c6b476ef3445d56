#include "sconce/trainer/data/images/pairs.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/images/folders.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

bool NamesImages(const fs::path& folder) {
  const std::string name = absl::AsciiStrToLower(folder.filename().string());
  return name == "images" || name == "image" || name == "imgs";
}

bool NamesMasks(const fs::path& folder) {
  const std::string name = absl::AsciiStrToLower(folder.filename().string());
  return name == "masks" || name == "mask" || name == "labels" ||
         name == "annotations";
}

std::vector<fs::path> FoldersIn(const fs::path& folder) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code ignored; entry->is_directory(ignored))
      folders.push_back(entry->path());
  }
  return folders;
}

bool HoldsBoth(const fs::path& folder) {
  const std::vector<fs::path> folders = FoldersIn(folder);
  return std::ranges::any_of(folders, NamesImages) &&
         std::ranges::any_of(folders, NamesMasks);
}

bool IsTraining(const fs::path& folder) {
  return SplitOf(folder) == &ImageFolders::train;
}

bool HasMaskFolders(const fs::path& root) {
  return HoldsBoth(root) ||
         std::ranges::any_of(FoldersIn(root), [](const fs::path& folder) {
           return IsTraining(folder) && HoldsBoth(folder);
         });
}

struct Place {
  bool in_images = false;
  bool in_masks = false;
  // The path below the root, less that folder and the extension.
  fs::path name;
};

Place PlaceOf(const fs::path& file, const fs::path& root) {
  Place place;
  for (const fs::path& part : file.lexically_relative(root).parent_path()) {
    if (!place.in_images && !place.in_masks) {
      place.in_images = NamesImages(part);
      place.in_masks = NamesMasks(part);
      if (place.in_images || place.in_masks) continue;
    }
    place.name /= part;
  }
  place.name /= file.stem();
  return place;
}

struct Files {
  std::vector<std::string> images;
  std::vector<std::string> masks;
  // Those in neither kind of folder, where there are both.
  std::vector<std::string> others;
};

// Of `path` alone, in which `mask_path` may lie.
absl::StatusOr<Files> SortFiles(const ImagesConfig& config) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                        ListImages(config.path()));
  const bool by_folders =
      config.mask_path().empty() && HasMaskFolders(config.path());
  const std::string below_masks =
      (fs::path(config.mask_path()) / "").lexically_normal();
  Files files;
  for (const std::string& file : all) {
    const Place place = PlaceOf(file, config.path());
    if (by_folders ? place.in_masks
                   : !config.mask_path().empty() &&
                         fs::path(file).lexically_normal().native().starts_with(
                             below_masks)) {
      files.masks.push_back(file);
    } else {
      (by_folders && !place.in_images ? files.others : files.images)
          .push_back(file);
    }
  }
  return files;
}

absl::StatusOr<std::vector<ImagePair>> Match(const ImagesConfig& config,
                                             const Files& files) {
  const fs::path mask_root =
      config.mask_path().empty() ? config.path() : config.mask_path();
  std::map<std::string, std::string> masks;
  for (const std::string& mask : files.masks) {
    const auto [other, is_new] =
        masks.emplace(PlaceOf(mask, mask_root).name, mask);
    if (is_new) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        other->second, " and ", mask, " are masks of one image; remove one"));
  }
  std::set<std::string> unused(files.masks.begin(), files.masks.end());
  std::vector<ImagePair> pairs;
  for (const std::string& image : files.images) {
    const std::string name = PlaceOf(image, config.path()).name;
    auto found = masks.end();
    for (const char* const suffix : {"", "_mask", "_seg", "_label", "_gt"}) {
      if (found == masks.end()) found = masks.find(name + suffix);
    }
    if (found == masks.end()) {
      return absl::InvalidArgumentError(absl::StrCat(
          image, ": has no mask of the same name in ", mask_root.string(),
          "; add one, or move the image out of data.path and give it to "
          "predict"));
    }
    unused.erase(found->second);
    pairs.push_back({.image = image, .mask = found->second, .name = name});
  }
  WarnOfUnused({unused.begin(), unused.end()}, "a mask without an image");
  return pairs;
}

fs::path FirstFolderOf(const fs::path& name) {
  return name.has_parent_path() ? *name.begin() : fs::path();
}

}  // namespace

bool HasMasks(const ImagesConfig& config) {
  return !config.mask_path().empty() || HasMaskFolders(config.path());
}

absl::StatusOr<ImagePairs> ListPairs(const ImagesConfig& config) {
  ABSL_ASSIGN_OR_RETURN(Files files, SortFiles(config));
  if (!config.mask_path().empty()) {
    ABSL_ASSIGN_OR_RETURN(files.masks, ListImages(config.mask_path()));
  }
  WarnOfUnused(files.others, "in neither the images' folder nor the masks'");
  ABSL_ASSIGN_OR_RETURN(std::vector<ImagePair> all, Match(config, files));
  if (std::ranges::none_of(all, [](const ImagePair& pair) {
        return IsTraining(FirstFolderOf(pair.name));
      })) {
    return ImagePairs{std::move(all), {}, {}};
  }
  ImagePairs pairs;
  std::vector<std::string> unused;
  for (ImagePair& pair : all) {
    const fs::path folder = FirstFolderOf(pair.name);
    const auto split = SplitOf(folder);
    if (split == nullptr) {
      unused.push_back(pair.image);
      continue;
    }
    pair.name = fs::path(pair.name).lexically_relative(folder);
    const std::size_t held_out = split == &ImageFolders::val ? 1 : 2;
    pairs[IsTraining(folder) ? 0 : held_out].push_back(std::move(pair));
  }
  WarnOfUnused(unused, "beside the folders of the splits");
  return pairs;
}

absl::StatusOr<std::vector<std::string>> ListImagesWithoutMasks(
    const ImagesConfig& config) {
  ABSL_ASSIGN_OR_RETURN(Files files, SortFiles(config));
  files.images.insert(files.images.end(), files.others.begin(),
                      files.others.end());
  std::ranges::sort(files.images);
  return std::move(files.images);
}

}  // namespace sconce::internal
