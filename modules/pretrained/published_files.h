// Fits the files that others publish to a module's PublishedLayout.

#ifndef SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_
#define SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/published_weights.h"

namespace sconce::internal {

// As AssignTensors. The report lists ignored entries as skipped, and the
// tensors of a head that starts fresh as missed.
absl::StatusOr<LoadReport> AssignPublished(const TensorDict& from,
                                           const TensorDict& to,
                                           const PublishedLayout& layout,
                                           Strictness strictness);

// While one lives, this thread does not warn of heads that start fresh, because
// a run's weights are about to fill them.
class HeadsWillBeFilled {
 public:
  HeadsWillBeFilled();
  ~HeadsWillBeFilled();
  HeadsWillBeFilled(const HeadsWillBeFilled&) = delete;
  HeadsWillBeFilled& operator=(const HeadsWillBeFilled&) = delete;
};

// Returns the path of the layer that gives a module's classes or quantities, or
// nothing. `own` are its tensors.
std::string LastHeadOf(const TensorDict& own, const PublishedLayout& layout);

// Returns, for each name in a published file, that among `own` which it stands
// for, or else itself.
std::map<std::string, std::string> OwnNames(
    const std::vector<std::string>& names, const TensorDict& own,
    const PublishedLayout& layout);

// Undoes each of the layout's renames that applies, from the last.
std::string PublishedName(std::string own, const PublishedLayout& layout);

// Compares the layout's settings with the config.json, if there is one, of the
// model's folder that `weights` is, or in which it has a usual name.
absl::Status CheckPublishedSettings(const std::filesystem::path& weights,
                                    const PublishedLayout& layout);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_PUBLISHED_FILES_H_
