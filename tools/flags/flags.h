// The programs share this flag parser. It is the only user of CLI11, which is
// slow to compile.

#ifndef SCONCE_TOOLS_FLAGS_FLAGS_H_
#define SCONCE_TOOLS_FLAGS_FLAGS_H_

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {

struct Flag {
  // The name "--run_dir" also stands for "--run-dir", and "--help" for "-h".
  std::string name;
  // A bool takes no value, and an optional takes one only after '='. The others
  // need one that is not empty. A vector gets every value, the rest the last.
  std::variant<bool*, std::optional<std::string>*, std::string*,
               std::filesystem::path*, std::vector<std::string>*>
      target;
};

// Sets the flags' targets from `arguments`, which lack the program's name.
// Returns the other arguments as they were typed. `unknown` is the error for
// any other flag, with $0 for its name.
absl::StatusOr<std::vector<std::string>> ParseFlags(
    std::span<const std::string> arguments, const std::vector<Flag>& flags,
    std::string_view unknown = "unknown flag $0");

// Returns an InvalidArgument error that points to --help.
template <typename... Parts>
absl::Status UsageError(const Parts&... cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause..., "; see --help"));
}

}  // namespace sconce::internal

#endif  // SCONCE_TOOLS_FLAGS_FLAGS_H_
