#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_VERIFY_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_VERIFY_H_

#include <filesystem>
#include <ostream>

namespace sconce {

// Checks a file or a checkpoint, or all that a run's folder holds. Prints a
// line to `out` for each that is whole, and to `err` for each that is not.
// Returns whether all are whole.
bool Verify(const std::filesystem::path& path, std::ostream& out,
            std::ostream& err);

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_VERIFY_H_
