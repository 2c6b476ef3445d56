#include "sconce/trainer/data/table/text_source.h"

#include <unicode/ucnv.h>
#include <unicode/utf8.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kPiece = 1 << 16;

absl::StatusOr<std::size_t> ReadPiece(gzFile file, std::span<char> out,
                                      std::uint64_t most_unpacked) {
  const int count = gzread(file, out.data(), std::min(out.size(), kPiece));
  int code = Z_OK;
  gzerror(file, &code);
  if (code == Z_ERRNO) return absl::ErrnoToStatus(errno, "cannot be read");
  if (count < 0 || code != Z_OK) {
    return absl::DataLossError(code == Z_BUF_ERROR
                                   ? "truncated: the gzip stream ends early"
                                   : "the gzip stream is damaged");
  }
  if (!gzdirect(file) && std::cmp_greater(gztell(file), most_unpacked)) {
    return absl::InvalidArgumentError(
        absl::StrCat("unpacks to more than ", most_unpacked,
                     " bytes; to read it, raise data.max_unpacked_bytes"));
  }
  return count;
}

// Runs ahead while the packing is unlike any table's, so that a file beyond the
// limit is refused at the speed of unpacking, and not at that of parsing.
absl::Status CheckPacking(gzFile file, std::uint64_t most_unpacked) {
  std::string piece(kPiece, '\0');
  for (bool is_suspect = true; is_suspect;) {
    ABSL_ASSIGN_OR_RETURN(const std::size_t count,
                          ReadPiece(file, piece, most_unpacked));
    is_suspect = count > 0 && gztell(file) > 100 * gzoffset(file);
  }
  gzrewind(file);
  return absl::OkStatus();
}

// The length of the ASCII at the start.
std::size_t AsciiPrefix(std::string_view text) {
  unsigned char bits = 0;  // A loop without an exit is vectorised.
  for (const char c : text) bits |= c;
  if (bits < 0x80) return text.size();
  return std::ranges::find_if(text, [](char c) { return c & 0x80; }) -
         text.begin();
}

// With `more` to come, the last character may be cut short.
bool LooksLikeUtf8(std::string_view text, bool more) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto size = static_cast<std::int32_t>(text.size());
  for (std::int32_t at = 0; at < size;) {
    UChar32 code = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro.
    U8_NEXT(bytes, at, size, code);
    if (code < 0) return more && at == size;
  }
  return true;
}

class Decoder {
 public:
  Decoder(ByteSource source, std::string encoding, bool* guessed)
      : source_(std::move(source)),
        encoding_(std::move(encoding)),
        guessed_(guessed) {}

  absl::StatusOr<std::size_t> Read(std::span<char> out) {
    if (!std::exchange(started_, true)) ABSL_RETURN_IF_ERROR(Start());
    while (error_.ok()) {
      if (rest_.empty()) ABSL_RETURN_IF_ERROR(Fill());
      if (from_.isNull()) {
        // Until the first other byte, ASCII fits every candidate.
        const std::size_t count = AsciiPrefix(rest_.substr(0, out.size()));
        rest_.remove_prefix(rest_.copy(out.data(), count));
        if (count > 0 || rest_.empty()) return count;
        ABSL_RETURN_IF_ERROR(ChooseByContent());
      }
      const std::size_t count = Convert(out);
      if (count > 0 || (ended_ && error_.ok())) return count;
    }
    return error_;
  }

 private:
  absl::Status Fill() {
    buffer_ = std::string(rest_);
    std::size_t size = buffer_.size();
    buffer_.resize(kPiece);
    while (size < kPiece && !ended_) {
      ABSL_ASSIGN_OR_RETURN(const std::size_t count,
                            source_(std::span(buffer_).subspan(size)));
      size += count;
      ended_ = count == 0;
    }
    rest_ = std::string_view(buffer_).substr(0, size);
    return absl::OkStatus();
  }

  absl::Status Start() {
    if (!encoding_.empty()) {  // A wrong name fails whatever the content.
      ABSL_RETURN_IF_ERROR(Use(encoding_));
      from_.adoptInstead(nullptr);
    }
    ABSL_RETURN_IF_ERROR(Fill());
    for (const char* magic : {"PK\3\4", "\xD0\xCF\x11\xE0", "PAR1\x15"}) {
      if (!rest_.starts_with(magic)) continue;
      return absl::InvalidArgumentError(
          "is a workbook, zip or Parquet file; save the table as CSV");
    }
    UErrorCode code = U_ZERO_ERROR;
    std::int32_t mark = 0;
    const char* const marked =
        ucnv_detectUnicodeSignature(rest_.data(), rest_.size(), &mark, &code);
    if (marked != nullptr) {
      rest_.remove_prefix(mark);
      return Use(marked);
    }
    // Without a mark, UTF-16 shows in the zero halves of its separators.
    std::array<std::size_t, 2> zeros = {};
    const std::string_view head = rest_.substr(0, 1024);
    for (std::size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == 0;
    const auto [few, many] = std::minmax(zeros[0], zeros[1]);
    if (many * 16 <= head.size()) return absl::OkStatus();
    if (few * 4 <= many)
      return Use(zeros[0] > zeros[1] ? "UTF-16BE" : "UTF-16LE");
    if (head.find('\0') > head.find('\n')) return absl::OkStatus();
    return absl::InvalidArgumentError("is binary, and not a table in text");
  }

  absl::Status ChooseByContent() {
    ABSL_RETURN_IF_ERROR(Fill());
    if (LooksLikeUtf8(rest_, !ended_)) return Use("UTF-8");
    if (!encoding_.empty()) return Use(encoding_);
    *guessed_ = true;
    return Use("windows-1252");
  }

  absl::Status Use(const std::string& name) {
    UErrorCode code = U_ZERO_ERROR;
    from_.adoptInstead(ucnv_open(name.c_str(), &code));
    to_.adoptInstead(ucnv_open("UTF-8", &code));
    ucnv_setToUCallBack(from_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr,
                        nullptr, nullptr, &code);
    name_ = name;
    if (U_SUCCESS(code)) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("data.encoding: \"", name, "\" is not an encoding"));
  }

  // An error waits until the text before it is read, so its line is known.
  std::size_t Convert(std::span<char> out) {
    UErrorCode code = U_ZERO_ERROR;
    char* written = out.data();
    const char* read = rest_.data();
    ucnv_convertEx(to_.getAlias(), from_.getAlias(), &written,
                   out.data() + out.size(), &read, rest_.data() + rest_.size(),
                   pivot_.data(), &pivot_read_, &pivot_written_,
                   pivot_.data() + pivot_.size(), /*reset=*/false,
                   /*flush=*/ended_, &code);
    rest_.remove_prefix(read - rest_.data());
    if (U_FAILURE(code) && code != U_BUFFER_OVERFLOW_ERROR) {
      error_ = absl::InvalidArgumentError(absl::StrCat(
          "the text from here on is not ", name_,
          "; save the whole file as UTF-8, or correct data.encoding"));
    }
    return written - out.data();
  }

  ByteSource source_;
  std::string encoding_;
  bool* guessed_;
  std::string buffer_;
  std::string_view rest_;
  bool started_ = false;
  bool ended_ = false;
  absl::Status error_;
  std::string name_;
  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  std::array<UChar, 1024> pivot_ = {};
  UChar* pivot_read_ = pivot_.data();
  UChar* pivot_written_ = pivot_.data();
};

}  // namespace

SourceOpener FileOpener(std::string path,
                        std::optional<std::uint64_t> most_unpacked) {
  return [path = std::move(path),
          most_unpacked]() -> absl::StatusOr<ByteSource> {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error)) {
      return error ? absl::ErrnoToStatus(error.value(), "cannot be opened")
                   : absl::InvalidArgumentError(
                         "is a folder, pipe or device, and not a file");
    }
    const std::uint64_t most = most_unpacked.value_or(std::max<std::uint64_t>(
        200 * std::filesystem::file_size(path, error), 256 << 20));
    gzFile opened = gzopen(path.c_str(), "rbe");
    if (opened == nullptr)
      return absl::ErrnoToStatus(errno, "cannot be opened");
    const std::shared_ptr<gzFile_s> file(opened, gzclose);
    ABSL_RETURN_IF_ERROR(CheckPacking(opened, most));
    return [file, most](std::span<char> out) {
      return ReadPiece(file.get(), out, most);
    };
  };
}

SourceOpener MemoryOpener(std::string_view bytes) {
  return [bytes]() -> ByteSource {
    return [rest = bytes](std::span<char> out) mutable {
      const std::size_t count = rest.copy(out.data(), out.size());
      rest.remove_prefix(count);
      return count;
    };
  };
}

ByteSource Decoded(ByteSource bytes, std::string encoding, bool* guessed) {
  return [decoder = std::make_shared<Decoder>(std::move(bytes),
                                              std::move(encoding), guessed)](
             std::span<char> out) { return decoder->Read(out); };
}

}  // namespace sconce::internal
