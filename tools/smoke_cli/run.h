// All of these fork, so the process must not have used tensors. See process.h.

#ifndef SCONCE_TOOLS_SMOKE_CLI_RUN_H_
#define SCONCE_TOOLS_SMOKE_CLI_RUN_H_

#include <filesystem>
#include <ostream>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/registry/zoo.h"
#include "sconce/tools/smoke_cli/result.h"

namespace sconce::internal::smoke {

// Makes the device "cpu" or "cuda:N". Fails if it is not there.
absl::StatusOr<Settings> WithDeviceFound(Settings settings);

// Runs the checks in a child process. `settings` has its device found.
Result TryEntry(const ZooEntry& entry, const Settings& settings);

// Runs the whole command, whose `arguments` lack the program's name. Relative
// paths start from `typed_in`. Returns the exit status.
int Run(const Zoo& zoo, std::span<const std::string> arguments,
        const std::filesystem::path& typed_in, std::ostream& out,
        std::ostream& errors);

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_RUN_H_
