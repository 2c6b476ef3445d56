#ifndef SCONCE_TRAINER_LOGGING_UTF8_H_
#define SCONCE_TRAINER_LOGGING_UTF8_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "sconce/config/text_encoding.h"

namespace sconce::internal {

// `text`, with U+FFFD for each byte that is not UTF-8.
inline std::string ValidUtf8(std::string_view text) {
  if (IsUtf8(text)) return std::string(text);
  std::string valid;
  while (!text.empty()) {
    const std::size_t size = Utf8CharacterSize(text);
    valid += size == 0 ? "\uFFFD" : text.substr(0, size);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return valid;
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_UTF8_H_
