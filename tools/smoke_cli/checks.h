#ifndef SCONCE_TOOLS_SMOKE_CLI_CHECKS_H_
#define SCONCE_TOOLS_SMOKE_CLI_CHECKS_H_

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "sconce/registry/zoo.h"
#include "sconce/tools/smoke_cli/result.h"

namespace sconce::internal::smoke {

// Runs kChecks in this process, which it alters for good, until one fails.
// Before each check it reports the result as it stands should that check never
// return, and at last the real one. `scratch` is an empty folder.
void RunChecks(const ZooEntry& entry, const Settings& settings,
               const std::filesystem::path& scratch,
               absl::FunctionRef<void(const Result&)> report);

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_CHECKS_H_
