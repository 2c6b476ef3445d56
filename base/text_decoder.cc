#include "sconce/base/text_decoder.h"

#include <unicode/ucnv.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kPiece = 1 << 16;

bool IsAscii(std::string_view text) {
  unsigned char bits = 0;  // A loop without an exit is vectorised.
  for (const char c : text) bits |= c;
  return bits < 0x80;
}

class Decoder {
 public:
  Decoder(ByteSource bytes, TextEncoding encoding)
      : bytes_(std::move(bytes)), encoding_(std::move(encoding)) {}

  absl::Status Start() {
    // A wrong name fails even where a mark would overrule it.
    ABSL_RETURN_IF_ERROR(
        Use(encoding_.name.empty() ? "UTF-8" : encoding_.name));
    ABSL_RETURN_IF_ERROR(Fill());
    UErrorCode code = U_ZERO_ERROR;
    std::int32_t size = 0;
    const char* const marked =
        ucnv_detectUnicodeSignature(rest_.data(), rest_.size(), &size, &code);
    // The mark of UTF-7 is ordinary text, "+/v8".
    if (marked == nullptr || rest_[0] == '+') return absl::OkStatus();
    rest_.remove_prefix(size);
    is_marked_ = true;
    return Use(marked);
  }

  absl::StatusOr<std::size_t> Read(std::span<char> out) {
    while (error_.ok()) {
      if (rest_.empty() && !ended_) ABSL_RETURN_IF_ERROR(Fill());
      const std::size_t count = Convert(out);
      if (count > 0 || out.empty() || (ended_ && error_.ok())) return count;
    }
    // ICU stops with the last characters before the bad byte still unwritten.
    UErrorCode code = U_ZERO_ERROR;
    char* written = out.data();
    const UChar* read = pivot_read_;
    ucnv_fromUnicode(to_.getAlias(), &written, out.data() + out.size(), &read,
                     pivot_written_, nullptr, /*flush=*/false, &code);
    pivot_read_ += read - pivot_read_;
    if (written == out.data()) return error_;
    return written - out.data();
  }

 private:
  absl::Status Fill() {
    ABSL_ASSIGN_OR_RETURN(const std::size_t size, ReadFully(bytes_, buffer_));
    rest_ = {buffer_.data(), size};
    ended_ = size < buffer_.size();
    return absl::OkStatus();
  }

  absl::Status Use(const std::string& name) {
    UErrorCode code = U_ZERO_ERROR;
    from_.adoptInstead(ucnv_open(name.c_str(), &code));
    to_.adoptInstead(ucnv_open("UTF-8", &code));
    ucnv_setToUCallBack(from_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr,
                        nullptr, nullptr, &code);
    if (U_FAILURE(code)) {
      return absl::InvalidArgumentError(
          absl::StrCat(encoding_.field, ": \"", name, "\" is not an encoding"));
    }
    encoding_.name = name;
    is_verbatim_ = ucnv_getType(from_.getAlias()) == UCNV_UTF8;
    return absl::OkStatus();
  }

  std::size_t Convert(std::span<char> out) {
    // ASCII at the start of UTF-8 needs no converter, and is often all of it.
    is_verbatim_ = is_verbatim_ && IsAscii(rest_.substr(0, out.size()));
    if (is_verbatim_) {
      const std::size_t count = rest_.copy(out.data(), out.size());
      rest_.remove_prefix(count);
      return count;
    }
    UErrorCode code = U_ZERO_ERROR;
    char* written = out.data();
    const char* read = rest_.data();
    ucnv_convertEx(to_.getAlias(), from_.getAlias(), &written,
                   out.data() + out.size(), &read, rest_.data() + rest_.size(),
                   pivot_.data(), &pivot_read_, &pivot_written_,
                   pivot_.data() + pivot_.size(), /*reset=*/false,
                   /*flush=*/ended_, &code);
    rest_.remove_prefix(read - rest_.data());
    if (U_FAILURE(code) && code != U_BUFFER_OVERFLOW_ERROR) error_ = BadByte();
    return written - out.data();
  }

  absl::Status BadByte() const {
    std::array<char, 32> bad = {};
    auto size = static_cast<std::int8_t>(bad.size());
    UErrorCode code = U_ZERO_ERROR;
    ucnv_getInvalidChars(from_.getAlias(), bad.data(), &size, &code);
    std::string message = absl::StrFormat(
        "the byte 0x%02X is not %s text; save the file as UTF-8",
        static_cast<std::uint8_t>(bad[0]), encoding_.name);
    if (!is_marked_ && !encoding_.field.empty()) {
      absl::StrAppend(&message, ", or set ", encoding_.field,
                      " to its encoding, such as windows-1252");
    }
    return absl::InvalidArgumentError(message);
  }

  ByteSource bytes_;
  TextEncoding encoding_;
  std::array<char, kPiece> buffer_ = {};
  std::string_view rest_;
  bool ended_ = false;
  bool is_marked_ = false;
  bool is_verbatim_ = false;
  absl::Status error_;
  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  std::array<UChar, 1024> pivot_ = {};
  UChar* pivot_read_ = pivot_.data();
  UChar* pivot_written_ = pivot_.data();
};

}  // namespace

absl::StatusOr<ByteSource> Decoded(ByteSource bytes, TextEncoding encoding) {
  auto decoder =
      std::make_shared<Decoder>(std::move(bytes), std::move(encoding));
  ABSL_RETURN_IF_ERROR(decoder->Start());
  return [decoder](std::span<char> out) { return decoder->Read(out); };
}

absl::StatusOr<std::string> DecodeText(std::string_view bytes,
                                       TextEncoding encoding) {
  ABSL_ASSIGN_OR_RETURN(const ByteSource source,
                        Decoded(BytesOf(bytes), std::move(encoding)));
  std::string text;
  text.reserve(bytes.size());
  std::string piece(kPiece, '\0');
  while (true) {
    const absl::StatusOr<std::size_t> count = source(piece);
    if (!count.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", CountLineBreaks(text) + 1, ": ", count.status().message()));
    }
    if (*count == 0) return text;
    text.append(piece, 0, *count);
  }
}

std::int64_t CountLineBreaks(std::string_view text) {
  if (text.empty()) return 0;
  std::int64_t count = text[0] == '\n' || text[0] == '\r';
  // A sum of one byte, without branches, is vectorised.
  constexpr std::size_t kRun = 224;
  for (std::size_t first = 1; first < text.size(); first += kRun) {
    const std::size_t end = std::min(first + kRun, text.size());
    std::uint8_t sum = 0;
    for (std::size_t i = first; i < end; ++i) {
      const std::uint8_t is_return = text[i] == '\r';
      const std::uint8_t is_feed = text[i] == '\n';
      const std::uint8_t is_alone = text[i - 1] != '\r';
      sum += is_return | (is_feed & is_alone);
    }
    count += sum;
  }
  return count;
}

}  // namespace sconce::internal
