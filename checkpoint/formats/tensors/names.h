// These functions tidy tensors' names, and show them in messages.

#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_NAMES_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_NAMES_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace sconce {

// Makes text from a file fit for a message: quoted, escaped and cut short.
std::string Quoted(std::string_view text);

// Returns text such as `"a", "b", "c" and 7 more`.
std::string FirstFew(std::span<const std::string> names, std::size_t few = 4);

// Puts the file's name before an error that does not start with it yet.
absl::Status InFile(const absl::Status& status, std::string_view file_name);

// Returns the length of the run of "module." with which all of `names` start.
std::size_t ParallelWrapperLength(std::span<const std::string> names);

// Removes what torch.compile and DistributedDataParallel add to names.
void StripWrappers(std::span<std::string> names);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_NAMES_H_
