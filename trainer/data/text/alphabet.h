#ifndef SCONCE_TRAINER_DATA_TEXT_ALPHABET_H_
#define SCONCE_TRAINER_DATA_TEXT_ALPHABET_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {

// Numbers characters in Unicode order. It reads UTF-8, and takes CRLF and a
// lone CR for LF. Errors start with "line N: ".
class Alphabet {
 public:
  // The distinct characters of `text`.
  static absl::StatusOr<Alphabet> Of(std::string_view text);

  std::int64_t size() const { return std::ssize(characters_); }
  // All of them in order, from which `Of` makes an equal alphabet.
  std::string ToString() const;

  // The ids, in the narrowest type that holds them.
  absl::StatusOr<Array> Encode(std::string_view text,
                               std::int64_t first_line = 1) const;
  // An id out of range gives U+FFFD.
  void AppendDecoded(std::int64_t id, std::string& text) const;

 private:
  std::u32string characters_;
  // By character, up to the last; -1 for those that are missing.
  std::vector<std::int32_t> ids_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_ALPHABET_H_
