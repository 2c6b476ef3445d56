#include "sconce/trainer/data/arrays/npy.h"

#include <bit>
#include <charconv>
#include <optional>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace sconce::internal {
namespace {

// NumPy's own limit.
constexpr std::size_t kMostDimensions = 64;

absl::Status Damaged() {
  return absl::DataLossError("its .npy header is damaged");
}

// The few Python literals that a header has.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<std::string_view> TakeString() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!Take(quote)) continue;
      const std::size_t length = rest_.find(quote);
      if (length == std::string_view::npos) break;
      const std::string_view text = rest_.substr(0, length);
      rest_.remove_prefix(length + 1);
      return text;
    }
    return std::nullopt;
  }

  bool TakeShape(std::vector<std::int64_t>& shape) {
    if (!Take("(")) return false;
    while (!Take(")")) {
      std::int64_t size = 0;
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) return false;
      rest_.remove_prefix(end - rest_.data());
      Take("L");  // Python 2 wrote it.
      shape.push_back(size);
      if (shape.size() > kMostDimensions) return false;
      if (!Take(",")) return Take(")");
    }
    return true;
  }

 private:
  std::string_view rest_;
};

std::optional<ElementKind> KindOf(char letter, std::uint32_t size) {
  const bool is_word = std::has_single_bit(size) && size <= 8;
  if (letter == 'b' && size == 1) return ElementKind::kBool;
  if (letter == 'i' && is_word) return ElementKind::kSigned;
  if (letter == 'u' && is_word) return ElementKind::kUnsigned;
  if (letter == 'f' && is_word && size > 1) return ElementKind::kFloat;
  if (letter == 'S' && size > 0) return ElementKind::kBytes;
  if (letter == 'U' && size > 0) return ElementKind::kCharacters;
  return std::nullopt;
}

// Such as "<f4".
absl::Status ParseType(std::string_view type, Array& array) {
  std::uint32_t size = 0;
  std::optional<ElementKind> kind;
  if (type.size() > 2 && type.find_first_of("<>|=") == 0 &&
      absl::SimpleAtoi(type.substr(2), &size)) {
    kind = KindOf(type[1], size);
  }
  if (!kind.has_value()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "holds ",
        type == "|O" ? "pickled Python objects"
                     : "the type " + absl::CHexEscape(type.substr(0, 20)),
        "; convert it with astype(\"float32\"), or astype(str) for labels"));
  }
  array.kind = *kind;
  array.element_bytes =
      std::size_t{size} * (kind == ElementKind::kCharacters ? 4 : 1);
  array.big_endian = type[0] == '>';
  return absl::OkStatus();
}

absl::Status ParseValue(std::string_view key, Literals& in, Array& array) {
  if (key == "descr") {
    if (const auto type = in.TakeString()) return ParseType(*type, array);
    if (in.Take("[")) {
      return absl::InvalidArgumentError(
          "holds records with named fields; save plain arrays");
    }
  } else if (key == "fortran_order") {
    array.fortran_order = in.Take("True");
    if (array.fortran_order || in.Take("False")) return absl::OkStatus();
  } else if (key == "shape" && in.TakeShape(array.shape)) {
    return absl::OkStatus();
  }
  return Damaged();
}

absl::StatusOr<Array> ParseHeader(std::string_view header) {
  Literals in(header);
  if (!in.Take("{")) return Damaged();
  Array array;
  std::set<std::string_view> keys;
  while (const std::optional<std::string_view> key = in.TakeString()) {
    if (!keys.insert(*key).second || !in.Take(":")) return Damaged();
    ABSL_RETURN_IF_ERROR(ParseValue(*key, in, array));
    if (!in.Take(",")) break;
  }
  if (!in.Take("}") || keys.size() != 3) return Damaged();
  return array;
}

absl::Status CheckSize(const Array& array) {
  std::uint64_t claimed = array.element_bytes;
  for (const std::int64_t size : array.shape) {
    if (__builtin_mul_overflow(claimed, size, &claimed)) return Damaged();
  }
  if (claimed == array.bytes.size()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      claimed > array.bytes.size() ? "is truncated" : "goes on after its array",
      ": the header describes ", claimed, " bytes, and ", array.bytes.size(),
      " follow"));
}

}  // namespace

absl::StatusOr<Array> ParseNpy(std::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, kNpyMagic)) {
    return absl::InvalidArgumentError("is not a .npy file");
  }
  absl::Status truncated = absl::DataLossError("is truncated");
  if (bytes.size() < 6) return truncated;
  const auto byte = [&](int i) { return static_cast<std::uint8_t>(bytes[i]); };
  if (byte(0) < 1 || byte(0) > 3) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has version ", byte(0), " of the .npy format; 1 to 3 are known"));
  }
  const int start = byte(0) == 1 ? 4 : 6;
  std::size_t length = 0;
  for (int i = start - 1; i >= 2; --i) length = length << 8 | byte(i);
  if (length > bytes.size() - start) return truncated;
  ABSL_ASSIGN_OR_RETURN(Array array, ParseHeader(bytes.substr(start, length)));
  array.bytes = bytes.substr(start + length);
  ABSL_RETURN_IF_ERROR(CheckSize(array));
  return array;
}

}  // namespace sconce::internal
