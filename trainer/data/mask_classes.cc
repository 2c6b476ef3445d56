#include "sconce/trainer/data/mask_classes.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace sconce::internal {

std::string MaskClasses::NameOf(std::int64_t value) {
  return value >> 24 == 1 ? absl::StrFormat("#%06x", value - kColour)
                          : absl::StrCat(value);
}

absl::StatusOr<std::vector<std::string>> MaskClasses::Names(
    const std::set<std::int64_t>& values,
    std::optional<std::int64_t> ignore_index) {
  std::vector<std::string> names;
  for (const std::int64_t value : values) {
    if (value >= 0 && value != ignore_index) names.push_back(NameOf(value));
  }
  if (names.size() > kMost) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the masks hold more than ", kMost,
        " distinct values, too many for classes; a mask must be resized "
        "without smoothing, and saved without loss"));
  }
  if (!ignore_index.has_value() && values.contains(1) && values.contains(255)) {
    return absl::InvalidArgumentError(
        "255 in the masks may be a class, or mark pixels that have none; set "
        "ignore_index to 255, or to -1 if it is a class");
  }
  if (names.size() > 1) return names;
  return absl::InvalidArgumentError(absl::StrCat(
      "training needs two or more classes, and the masks hold ", names.size(),
      "; in a picture, a transparent pixel counts as black"));
}

MaskClasses::MaskClasses(const std::vector<std::string>& names,
                         std::optional<std::int64_t> ignore_index) {
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    std::string_view name = names[i];
    std::int64_t value = 0;
    if (absl::ConsumePrefix(&name, "#")) {
      if (absl::SimpleHexAtoi(name, &value)) classes_[kColour | value] = i;
    } else if (absl::SimpleAtoi(name, &value)) {
      classes_[value] = i;
    }
  }
  if (ignore_index.has_value()) classes_[*ignore_index] = kIgnored;
}

absl::Status MaskClasses::Convert(std::span<std::int64_t> values) const {
  // Neighbours are mostly alike.
  std::int64_t last_value = -1;
  std::int64_t last_class = kIgnored;
  for (std::int64_t& value : values) {
    if (value != last_value) {
      const auto found = classes_.find(value);
      if (value >= 0 && found == classes_.end()) {
        return absl::InvalidArgumentError("the training data has no class " +
                                          NameOf(value));
      }
      last_value = value;
      last_class = value < 0 ? kIgnored : found->second;
    }
    value = last_class;
  }
  return absl::OkStatus();
}

}  // namespace sconce::internal
