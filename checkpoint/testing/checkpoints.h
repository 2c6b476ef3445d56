// What this package's tests share.

#ifndef SCONCE_CHECKPOINT_TESTING_CHECKPOINTS_H_
#define SCONCE_CHECKPOINT_TESTING_CHECKPOINTS_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/base/testing/helpers.h"  // IWYU pragma: export
#include "sconce/checkpoint/checkpoint.h"

namespace sconce {

// Two small parts, all of whose tensors are filled with `mark`.
Checkpoint MarkedCheckpoint(std::int64_t step, int mark,
                            std::optional<double> score = std::nullopt);

// The mark of a checkpoint that is whole and has one. Else fails the test.
int MarkOf(const Checkpoint& checkpoint);
int MarkOf(const std::filesystem::path& folder);

// Sorted, with the hidden ones.
std::vector<std::string> NamesIn(const std::filesystem::path& folder);

void ChangeByte(const std::filesystem::path& path, std::size_t offset);
void ChangeLastByte(const std::filesystem::path& path);

// Replaces text in a checkpoint's manifest, and gives it a true checksum.
void EditManifest(const std::filesystem::path& folder, std::string_view from,
                  std::string_view to);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_TESTING_CHECKPOINTS_H_
