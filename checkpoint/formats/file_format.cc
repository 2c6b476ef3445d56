#include "sconce/checkpoint/formats/file_format.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace sconce {
namespace {

using std::string_view_literals::operator""sv;

// The pickled integer with which a legacy `torch.save` file starts.
constexpr std::string_view kLegacyMagic =
    "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr auto kForeignSignatures = std::to_array<Signature>({
    {0, "\x1f\x8b\x08", "a gzip archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {0, "GGUF", "a GGUF file, which is not supported"},
    {0, "\x89HDF", "an HDF5 file, which is not supported"},
    {0, "\x93NUMPY", "a NumPy array, which is not supported"},
    {0, "\xff\xfe{\0"sv, "UTF-16 text; save it as UTF-8"},
    {0, "\xfe\xff\0{"sv, "UTF-16 text; save it as UTF-8"},
});

bool HasAt(std::string_view head, std::size_t offset, std::string_view bytes) {
  return head.size() >= offset && head.substr(offset).starts_with(bytes);
}

absl::Status Is(std::string_view description) {
  return absl::InvalidArgumentError(absl::StrCat("is ", description));
}

}  // namespace

absl::StatusOr<FileFormat> DetectFormat(std::string_view head) {
  if (head.empty()) return absl::DataLossError("is empty");
  // From protocol 4 on, a frame's 9 bytes come first.
  if (head.starts_with('\x80') &&
      (HasAt(head, 2, kLegacyMagic) || HasAt(head, 11, kLegacyMagic))) {
    return FileFormat::kTorchLegacy;
  }
  // A header's 8-byte length has zeros at its end, and text has none.
  const bool has_length = HasAt(head, 4, "\0\0\0\0"sv);
  const bool has_header =
      head.size() > 8 &&
      absl::StripLeadingAsciiWhitespace(head.substr(8)).starts_with('{');
  if (has_length && has_header) return FileFormat::kSafetensors;
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) {
    return FileFormat::kTorchZip;
  }

  const std::string_view text = absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(head, "\xef\xbb\xbf"));
  const bool is_text = !absl::StrContains(head, '\0');
  // With anything before its brace, the index's reader will say where.
  if (is_text &&
      (text.starts_with('{') || absl::StrContains(text, "\"weight_map\""))) {
    return FileFormat::kShardIndex;
  }
  if (text.starts_with("version https://git-lfs")) {
    return Is("a Git LFS pointer, not the weights; run `git lfs pull`");
  }
  if (is_text && text.starts_with('<')) {
    return Is("an HTML or XML page, not the weights; download them again");
  }
  for (const auto& [offset, bytes, description] : kForeignSignatures) {
    if (HasAt(head, offset, bytes)) return Is(description);
  }
  // With an absurd length, which the header's reader will report.
  if (HasAt(head, 8, "{\"")) return FileFormat::kSafetensors;
  if (std::ranges::count(head, '\0') == std::ssize(head)) {
    return absl::DataLossError(
        "starts with nothing but zeros, as an unfinished copy does");
  }
  if (head.size() < 24 && !is_text) {
    return absl::DataLossError(
        absl::StrCat("is truncated: it has only ", head.size(), " bytes"));
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return Is("a pickle that torch.save did not write");
  }
  return Is("not a safetensors file, a torch.save file or an index of shards");
}

}  // namespace sconce
