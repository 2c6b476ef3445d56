#include "sconce/trainer/data/images/folders.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/utf8.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

bool IsOneOf(const fs::path& name,
             std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, absl::AsciiStrToLower(name.string())) > 0;
}

bool IsNamedAsImage(const fs::path& path, ImageFormats formats) {
  return IsOneOf(path.extension(),
                 {".jpg", ".jpeg", ".jpe", ".jfif", ".png"}) ||
         (formats == ImageFormats::kAll &&
          IsOneOf(path.extension(), {".webp", ".tif", ".tiff"}));
}

// What is directly in a folder, sorted.
struct Listing {
  std::vector<std::string> folders;
  std::vector<std::string> images;
  std::vector<std::string> others;
};

// Whether the folder is a run's, a sweep's or a checkpoint's, or holds only
// such folders. A run may be started among its images.
bool HoldsOnlyRuns(const fs::path& folder, int depth = 0) {
  constexpr int kMostDepth = 8;
  std::error_code error;
  const auto has = [&](const char* name) {
    return fs::exists(folder / name, error);
  };
  if (has("format_version") || has(".sweep") ||
      (has("manifest.json") && has("model.safetensors")))
    return true;
  // A run makes its folder before it writes anything there.
  bool is_empty = true;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    is_empty = false;
    if (entry->path().filename() == "lock") continue;
    if (depth == kMostDepth || !entry->is_directory(error) ||
        !HoldsOnlyRuns(entry->path(), depth + 1))
      return false;
  }
  return !error && (depth > 0 || !is_empty);
}

absl::StatusOr<Listing> List(const fs::path& folder, ImageFormats formats) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const std::string name = path.filename();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    if (std::error_code broken_link; entry->is_directory(broken_link)) {
      if (!HoldsOnlyRuns(path)) listing.folders.push_back(path);
    } else if (IsNamedAsImage(path, formats)) {
      listing.images.push_back(path);
    } else {
      listing.others.push_back(path);
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  for (auto* paths : {&listing.folders, &listing.images, &listing.others}) {
    std::ranges::sort(*paths);
  }
  return listing;
}

class Walker {
 public:
  explicit Walker(ImageFormats formats) : formats_(formats) {}

  absl::StatusOr<std::vector<std::string>> AllImages(const fs::path& folder) {
    std::vector<std::string> images;
    ABSL_RETURN_IF_ERROR(Collect(folder, images));
    std::ranges::sort(images);
    return images;
  }

  absl::Status ReadClasses(const fs::path& folder, ClassFolders& classes) {
    ABSL_ASSIGN_OR_RETURN(const Listing listing, List(folder, formats_));
    WarnOfUnused(listing.images, "not in the folder of a class");
    classes.folder = folder;
    for (const std::string& path : listing.folders) {
      const std::string name = fs::path(path).filename();
      if (ValidUtf8(name) != name) {
        return absl::InvalidArgumentError(
            ValidUtf8(path) + ": the name of a class must be UTF-8; rename it");
      }
      ABSL_ASSIGN_OR_RETURN(classes.images[name], AllImages(path));
    }
    return absl::OkStatus();
  }

  void WarnOfOtherFiles() const {
    WarnOfUnused(others_,
                 formats_ == ImageFormats::kAll
                     ? "not named as a JPEG, PNG, WebP or TIFF"
                     : "not named as a JPEG or a PNG, which this run reads");
  }

 private:
  absl::Status Collect(const fs::path& folder,
                       std::vector<std::string>& images) {
    std::error_code error;
    for (const fs::path& above : open_folders_) {
      if (!fs::equivalent(above, folder, error)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(folder.string(), ": links back to ", above.string()));
    }
    ABSL_ASSIGN_OR_RETURN(Listing listing, List(folder, formats_));
    std::ranges::move(listing.images, std::back_inserter(images));
    std::ranges::move(listing.others, std::back_inserter(others_));
    open_folders_.push_back(folder);
    for (const std::string& below : listing.folders) {
      ABSL_RETURN_IF_ERROR(Collect(below, images));
    }
    open_folders_.pop_back();
    return absl::OkStatus();
  }

  ImageFormats formats_;
  std::vector<fs::path> open_folders_;
  std::vector<std::string> others_;
};

// Beside "bus" and "car", a "train" with no folders in it is a class.
absl::StatusOr<bool> HasSplits(const Listing& root) {
  for (const std::string& folder : root.folders) {
    if (SplitOf(folder) != &ImageFolders::train) continue;
    ABSL_ASSIGN_OR_RETURN(const Listing train,
                          List(folder, ImageFormats::kAll));
    return !train.folders.empty() ||
           std::ranges::all_of(root.folders, [](const std::string& other) {
             return SplitOf(other) != nullptr;
           });
  }
  return false;
}

// The names of the folders below a class's own that hold its images.
std::set<std::string> InnerFolders(const fs::path& folder,
                                   const std::vector<std::string>& images) {
  std::set<std::string> names;
  for (const std::string_view image : images) {
    const std::string_view parent = image.substr(0, image.rfind('/'));
    if (parent.size() > folder.native().size())
      names.emplace(parent.substr(parent.rfind('/') + 1));
  }
  return names;
}

bool AreNamedAsSplits(const std::vector<std::string>& names) {
  const auto any_has = [&](std::string_view word) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return absl::StrContainsIgnoreCase(name, word);
    });
  };
  return any_has("train") && (any_has("test") || any_has("val"));
}

// Where classes hold folders of the same names, those may be the true classes.
absl::Status CheckDepth(const ClassFolders& classes) {
  std::map<std::string, std::vector<std::string>> holders;
  for (const auto& [name, images] : classes.images) {
    for (const std::string& inner : InnerFolders(classes.folder / name, images))
      holders[inner].push_back(name);
  }
  std::erase_if(holders, [](const auto& one) { return one.second.size() < 2; });
  // One name, such as "images", tells no classes apart.
  if (holders.size() < 2) return absl::OkStatus();
  const auto& [inner, outer] = *holders.begin();
  const std::string cause =
      absl::StrCat(classes.folder.string(), ": ", outer[0], "/ and ", outer[1],
                   "/ both hold a folder ", inner, "/");
  if (AreNamedAsSplits(outer) && outer.size() <= 3) {
    return absl::InvalidArgumentError(
        cause +
        ", so they look like splits and not classes; name them train, val and "
        "test, or set data.path to one of them");
  }
  LOG(WARNING) << cause
               << ", but are taken as the classes; if the inner folders are, "
                  "set data.path to the folder that holds them";
  return absl::OkStatus();
}

}  // namespace

ClassFolders ImageFolders::* SplitOf(const fs::path& folder) {
  const fs::path name = folder.filename();
  if (IsOneOf(name, {"train", "training"})) return &ImageFolders::train;
  if (IsOneOf(name, {"val", "valid", "validation"})) return &ImageFolders::val;
  if (IsOneOf(name, {"test", "testing"})) return &ImageFolders::test;
  return nullptr;
}

void WarnOfUnused(const std::vector<std::string>& paths,
                  std::string_view what) {
  if (paths.empty()) return;
  LOG(WARNING) << "Left out " << paths.front()
               << (paths.size() > 1
                       ? absl::StrCat(" and ", paths.size() - 1, " more")
                       : "")
               << ": " << what;
}

absl::StatusOr<ImageFolders> ListClasses(const fs::path& root,
                                         ImageFormats formats) {
  ABSL_ASSIGN_OR_RETURN(const Listing listing, List(root, formats));
  ABSL_ASSIGN_OR_RETURN(const bool has_splits, HasSplits(listing));
  Walker walker(formats);
  ImageFolders folders;
  if (has_splits) {
    std::vector<std::string> unused = listing.images;
    for (const std::string& folder : listing.folders) {
      const auto split = SplitOf(folder);
      if (split == nullptr || !(folders.*split).folder.empty()) {
        unused.push_back(folder);
      } else {
        ABSL_RETURN_IF_ERROR(walker.ReadClasses(folder, folders.*split));
      }
    }
    WarnOfUnused(unused, "beside the folders of the splits");
  } else {
    ABSL_RETURN_IF_ERROR(walker.ReadClasses(root, folders.train));
  }
  walker.WarnOfOtherFiles();
  ABSL_RETURN_IF_ERROR(CheckDepth(folders.train));
  if (!folders.train.images.empty()) return folders;
  return absl::InvalidArgumentError(
      folders.train.folder.string() +
      ": has no folders; put the images into one for each class");
}

absl::StatusOr<std::vector<std::string>> ListImages(const fs::path& path,
                                                    ImageFormats formats) {
  if (std::error_code error; fs::is_regular_file(path, error)) {
    return std::vector{path.string()};
  }
  Walker walker(formats);
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> images,
                        walker.AllImages(path));
  walker.WarnOfOtherFiles();
  return images;
}

}  // namespace sconce::internal
