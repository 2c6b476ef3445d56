#include "sconce/trainer/data/table/read/text_chunks.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "sconce/base/text_decoder.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/records.h"

namespace sconce::internal {

TextChunks::TextChunks(ByteSource text, std::size_t chunk_bytes)
    : text_(std::move(text)), chunk_bytes_(chunk_bytes) {}

absl::StatusOr<TextChunks> TextChunks::Open(const Shard& shard,
                                            const TableRequest& request) {
  ABSL_ASSIGN_OR_RETURN(ByteSource bytes,
                        OpenBytes(shard, request.most_unpacked_bytes));
  // JSON has no other encoding than UTF-8.
  const TextEncoding encoding =
      shard.format == TableFormat::kJsonLines
          ? TextEncoding()
          : TextEncoding{request.encoding, "data.encoding"};
  ABSL_ASSIGN_OR_RETURN(ByteSource text, Decoded(std::move(bytes), encoding));
  TextChunks chunks(std::move(text), request.chunk_bytes);
  ABSL_RETURN_IF_ERROR(chunks.FillTo(1024));
  if (chunks.buffer_.find('\0') < chunks.buffer_.find('\n')) {
    return absl::InvalidArgumentError(
        "is binary, and not a table in text; if it is UTF-16 without a "
        "byte-order mark, set data.encoding to utf-16le or utf-16be");
  }
  return chunks;
}

absl::Status TextChunks::FillTo(std::size_t size) {
  constexpr std::size_t kPiece = 1 << 16;
  if (!ended_) buffer_.reserve(size + kSlack);
  while (buffer_.size() < size && !ended_) {
    const std::size_t had = buffer_.size();
    buffer_.resize(std::min(size, had + kPiece));
    const absl::StatusOr<std::size_t> count =
        text_(std::span(buffer_).subspan(had));
    buffer_.resize(had + count.value_or(0));
    if (!count.ok()) {
      return ErrorAt(line_ + CountLineBreaks(buffer_),
                     count.status().message());
    }
    ended_ = *count == 0;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> TextChunks::Peek(std::int64_t lines) {
  for (std::size_t size = 1 << 18;; size *= 2) {
    ABSL_RETURN_IF_ERROR(FillTo(size));
    const std::string_view text = buffer_;
    if (ended_) return text;
    if (CountLineBreaks(text) > lines || size > kMostRecordBytes)
      return text.substr(0, LinesEnd(text) > 0 ? LinesEnd(text) : size);
  }
}

absl::StatusOr<TextChunk> TextChunks::Take(
    absl::FunctionRef<std::size_t(std::string_view)> rows_end,
    std::string_view blanks) {
  const std::size_t tail = chunk_bytes_ / 16;
  for (std::size_t size = chunk_bytes_;; size *= 2) {
    ABSL_RETURN_IF_ERROR(FillTo(size + tail));
    const std::string_view text =
        std::string_view(buffer_).substr(0, size + tail);
    is_done_ = ended_ && text.size() == buffer_.size();
    if (is_done_) return TextChunk{std::move(buffer_), line_, true};
    const bool is_at_limit = size >= kMostRecordBytes;
    const std::size_t content =
        is_at_limit ? text.size() : text.find_last_not_of(blanks) + 1;
    const std::size_t end =
        rows_end(text.substr(0, content - std::min(content, tail)));
    if (end > 0) {
      TextChunk chunk = {std::exchange(buffer_, buffer_.substr(end)), line_};
      chunk.text.resize(end);
      line_ += CountLineBreaks(chunk.text);
      return chunk;
    }
    if (is_at_limit)
      return ErrorAt(line_, "is longer than the limit of 64 MiB");
  }
}

std::size_t LinesEnd(std::string_view text) {
  // A line feed may follow the last carriage return.
  return absl::StripSuffix(text, "\r").find_last_of("\r\n") + 1;
}

}  // namespace sconce::internal
