#include "sconce/base/json_object.h"

#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/base/text_decoder.h"

namespace sconce::internal {

// nlohmann copies and prints by recursion, and its own way to watch the depth
// is slow on long lists.
bool NestsTooDeep(std::string_view text) {
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= kMostJsonDepth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_in_string = !is_in_string;
    if (!is_in_string)
      depth += (c == '[' || c == '{' ? 1 : 0) - (c == ']' || c == '}' ? 1 : 0);
  }
  return depth > kMostJsonDepth;
}

absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view bytes,
                                               std::string_view name) {
  const absl::StatusOr<std::string> text = DecodeText(bytes);
  ABSL_RETURN_IF_ERROR(WithContext(text.status(), name));
  if (NestsTooDeep(*text))
    return absl::InvalidArgumentError(
        absl::StrCat(name, ": is nested beyond the limit of ", kMostJsonDepth));
  nlohmann::json object =
      nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false);
  if (object.is_object()) return object;
  return absl::InvalidArgumentError(
      absl::StrCat(name, ": is not a JSON object; download it again"));
}

absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path) {
  const absl::StatusOr<std::string> bytes =
      ReadFile(LocalFileSystem(), path, kMostJsonBytes);
  if (absl::IsNotFound(bytes.status())) return nlohmann::json::object();
  ABSL_RETURN_IF_ERROR(bytes.status());
  return ParseJsonObject(*bytes, path.string());
}

}  // namespace sconce::internal
