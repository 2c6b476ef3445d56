#ifndef SCONCE_CONFIG_MERGE_LINKS_H_
#define SCONCE_CONFIG_MERGE_LINKS_H_

#include <filesystem>

#include "absl/status/status.h"
#include "sconce/config/merge/draft.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

// Gives each of the draft's links the value that it leads to, once `config` is
// merged. Refuses cycles, dangling links and types that do not match. A path
// that is its field's default starts from `working_folder`.
absl::Status ResolveLinks(Message& config, Draft& draft,
                          const std::filesystem::path& working_folder);

// Returns how many messages nest inside `message`.
int NestingDepth(const Message& message);

}  // namespace sconce

#endif  // SCONCE_CONFIG_MERGE_LINKS_H_
