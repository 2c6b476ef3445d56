// These functions make a folder appear, change or vanish in one step, even in a
// power cut. Beside NAME they use three hidden names: .NAME.partial while it is
// written, .NAME.replaced for the old one while the new moves in, and
// .NAME.removed.

#ifndef SCONCE_CHECKPOINT_STORE_ATOMIC_FOLDER_H_
#define SCONCE_CHECKPOINT_STORE_ATOMIC_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// Returns where the content of `folder` is: there, or in .NAME.replaced after a
// replacement that was cut short. It is NotFound if in neither.
absl::StatusOr<std::filesystem::path> LocateFolder(
    FileSystem& files, const std::filesystem::path& folder);

// Replaces `folder` with one that `fill` has put synced files in.
absl::Status WriteFolderAtomically(
    FileSystem& files, const std::filesystem::path& folder,
    absl::FunctionRef<absl::Status(const std::filesystem::path&)> fill);

absl::Status RemoveFolderAtomically(FileSystem& files,
                                    const std::filesystem::path& folder);

// Clears the hidden names beside `folder`, without a change to its content.
absl::Status TidyLeftovers(FileSystem& files,
                           const std::filesystem::path& folder);

// Returns NAME, if `name` is one of its hidden names.
std::optional<std::string_view> OwnerOfLeftover(std::string_view name);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_ATOMIC_FOLDER_H_
