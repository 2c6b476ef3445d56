#ifndef SCONCE_TRAINER_DATA_MASK_CLASSES_H_
#define SCONCE_TRAINER_DATA_MASK_CLASSES_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace sconce::internal {

// From the values in masks to the classes of their pixels. A class is named by
// its value, such as "255", or by its colour, such as "#ff8000".
class MaskClasses {
 public:
  // The class of a pixel that does not count.
  static constexpr std::int64_t kIgnored = -100;
  // Marks a value as a colour, whose red, green and blue are its lower bits.
  static constexpr std::int64_t kColour = 1 << 24;
  // More distinct values than this are a blurred mask, or no mask.
  static constexpr std::size_t kMost = 200;

  // Returns the classes' names, in the order of `values`. Negative values and
  // `ignore_index` are no classes. It fails for too few or too many, and for a
  // 255 that may mean either a class or none.
  static absl::StatusOr<std::vector<std::string>> Names(
      const std::set<std::int64_t>& values,
      std::optional<std::int64_t> ignore_index);
  static std::string NameOf(std::int64_t value);

  MaskClasses() = default;
  MaskClasses(const std::vector<std::string>& names,
              std::optional<std::int64_t> ignore_index);

  // Replaces each value with its class. Fails for a value that has none.
  absl::Status Convert(std::span<std::int64_t> values) const;

 private:
  absl::flat_hash_map<std::int64_t, std::int64_t> classes_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_MASK_CLASSES_H_
