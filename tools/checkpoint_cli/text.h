#ifndef SCONCE_TOOLS_CHECKPOINT_CLI_TEXT_H_
#define SCONCE_TOOLS_CHECKPOINT_CLI_TEXT_H_

#include <cstdint>
#include <format>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace sconce {

// Returns text such as "1 tensor" or "3 tensors".
inline std::string Counted(std::uint64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Returns text such as "512 bytes" or "44.6 MiB".
inline std::string SizeText(std::uint64_t bytes) {
  if (bytes < 1024) return Counted(bytes, "byte");
  double size = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGT";
  while (size >= 1024 && units.size() > 1) {
    size /= 1024;
    units.remove_prefix(1);
  }
  return std::format("{:.1f} {}iB", size, units.front());
}

// Escapes control characters, so that a file cannot drive the terminal.
inline std::string Printable(std::string_view text) {
  std::string printable;
  for (const char c : text) {
    const std::string one(1, c);
    printable += absl::ascii_iscntrl(c) ? absl::CHexEscape(one) : one;
  }
  return printable;
}

}  // namespace sconce

#endif  // SCONCE_TOOLS_CHECKPOINT_CLI_TEXT_H_
