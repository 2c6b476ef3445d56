#include "sconce/trainer/report/images.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/trainer/logging/image_files.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/logging/png_codec.h"
#include "sconce/trainer/report/html.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kMostImages = 24;
constexpr std::int64_t kLongestSide = 512;

// `pixels` holds bytes.
at::Tensor Shrunk(const at::Tensor& pixels, std::int64_t longest_side) {
  const std::int64_t side = std::max(pixels.size(1), pixels.size(2));
  if (side <= longest_side) return pixels;
  const auto shrunk = [&](std::int64_t size) {
    return std::max<std::int64_t>(size * longest_side / side, 1);
  };
  return at::adaptive_avg_pool2d(
      pixels.to(at::kFloat) / 255,
      {shrunk(pixels.size(1)), shrunk(pixels.size(2))});
}

absl::StatusOr<at::Tensor> ReadPng(FileSystem& files,
                                   const std::filesystem::path& path) {
  constexpr std::uint64_t kMostBytes = std::uint64_t{256} << 20;
  ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                        ReadFile(files, path, kMostBytes));
  absl::StatusOr<at::Tensor> pixels = DecodePng(bytes);
  if (!pixels.ok()) return WithContext(pixels.status(), path.string());
  return pixels;
}

}  // namespace

std::string Picture(const at::Tensor& image, std::string_view label,
                    std::int64_t longest_side) {
  constexpr std::size_t kMostBytes = std::size_t{256} << 10;
  const at::Tensor pixels = AsBytePixels(image);
  std::int64_t side =
      std::min(longest_side, std::max(pixels.size(1), pixels.size(2)));
  while (true) {
    const std::string text =
        absl::Base64Escape(EncodePng(Shrunk(pixels, side)));
    if (text.size() <= kMostBytes) {
      return absl::StrFormat(
          R"(<img alt="%1$s" title="%1$s" src="data:image/png;base64,%2$s">)",
          Escaped(label), text);
    }
    side = side * 3 / 4;
  }
}

absl::Status LatestImages::Read(FileSystem& files,
                                const std::filesystem::path& run_dir) {
  ABSL_ASSIGN_OR_RETURN(std::vector<ImageFile> latest,
                        LatestImageFiles(files, run_dir));
  std::ranges::stable_sort(latest, std::greater(), &ImageFile::step);
  overflowed_ = latest.size() > kMostImages;
  absl::Status status;
  for (const ImageFile& file : latest | std::views::take(kMostImages)) {
    absl::StatusOr<at::Tensor> pixels = ReadPng(files, file.path);
    status.Update(pixels.status());
    if (!pixels.ok()) continue;
    Keep(file.path.parent_path().filename().string(),
         {.step = file.step, .pixels = *std::move(pixels)});
  }
  return status;
}

void LatestImages::Add(std::int64_t step, const TensorDict& images) {
  for (const auto& [name, image] : images) {
    // The page must still be written once a GPU has failed.
    Keep(ImageFolderName(name), {.step = step, .pixels = image.cpu()});
  }
}

void LatestImages::Keep(std::string folder_name, Latest image) {
  by_folder_name_.insert_or_assign(std::move(folder_name), std::move(image));
  if (by_folder_name_.size() <= kMostImages) return;
  overflowed_ = true;
  // Of the oldest, the last by name goes.
  const auto oldest = std::ranges::min_element(
      by_folder_name_.rbegin(), by_folder_name_.rend(), {},
      [](const auto& entry) { return entry.second.step; });
  by_folder_name_.erase(std::prev(oldest.base()));
}

std::string LatestImages::Section() {
  if (by_folder_name_.empty()) return "";
  std::string html;
  for (auto& [folder_name, image] : by_folder_name_) {
    if (image.html.empty()) {
      const std::string name = ImageNameOf(folder_name);
      const std::string details =
          absl::StrCat("step ", FormatCount(image.step), " · ",
                       image.pixels.size(2), " × ", image.pixels.size(1));
      image.html =
          Element("figure",
                  absl::StrCat(Element("figcaption", Escaped(name)),
                               Picture(image.pixels, name, kLongestSide),
                               Note(details)),
                  R"(class="card")");
      image.pixels.reset();
    }
    html += image.html;
  }
  html = Element("div", html, R"(class="grid images")");
  if (overflowed_) {
    html += Note("Further images were logged; logged/images/ has them.");
  }
  return internal::Section("Images", html);
}

}  // namespace sconce::internal
