// These functions recognise configs and overrides written for other tools.

#ifndef SCONCE_CONFIG_MERGE_MISPLACED_H_
#define SCONCE_CONFIG_MERGE_MISPLACED_H_

#include <span>
#include <string>
#include <string_view>

#include "sconce/config/merge/lookup.h"

namespace sconce {

// If a step of the path names no field where it stands, but `root` has one of
// that name elsewhere, returns an error's text that suggests its full path.
// Otherwise returns an empty string.
std::string DescribeMisplacedField(const Message& root,
                                   std::span<const PathStep> steps);

// Returns whether a config that does not parse was meant as YAML.
bool LooksLikeYaml(std::string_view file_name, std::string_view text);

}  // namespace sconce

#endif  // SCONCE_CONFIG_MERGE_MISPLACED_H_
