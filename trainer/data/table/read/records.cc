#include "sconce/trainer/data/table/read/records.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/text_decoder.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/values/numbers.h"

namespace sconce::internal {
namespace {

constexpr char kDosEndOfFile = '\x1A';

unsigned char Byte(char c) { return static_cast<unsigned char>(c); }

}  // namespace

RecordReader::RecordReader(std::string text, char delimiter,
                           std::int64_t first_line, bool is_whole)
    : delimiter_(delimiter),
      buffer_(std::move(text)),
      end_(buffer_.size()),
      is_whole_(is_whole),
      line_(first_line) {
  buffer_.append(kSlack, '\n');
  stops_['\n'] = stops_['\r'] = stops_[Byte(delimiter)] = true;
  pads_[' '] = true;
  pads_['\t'] = delimiter != '\t';
}

absl::StatusOr<bool> RecordReader::Next() {
  const std::size_t start = begin_;
  if (begin_ == end_ || !Split()) return false;
  if (begin_ - start >= kMostColumns)
    ABSL_RETURN_IF_ERROR(CheckLimits(begin_ - start));
  return true;
}

std::int64_t RecordReader::NextNumbers(std::string_view marks, double* values) {
  const char* at = ParsePlainRow(&buffer_[begin_], delimiter_, marks, values);
  if (at == nullptr) return 0;
  if (*at == '\r' && at[1] == '\n') ++at;
  begin_ = std::min<std::size_t>(at + 1 - buffer_.data(), end_);
  return line_++;
}

// The next delimiter or line end. It looks at eight bytes at a time.
const char* RecordReader::FindStop(const char* at) const {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  // Of the bytes that this marks, the first is sure to be below `limit`.
  const auto below = [](std::uint64_t word, int limit) {
    return (word - kEachByte * limit) & ~word & (kEachByte * 0x80);
  };
  while (true) {
    std::uint64_t word = 0;
    std::memcpy(&word, at, sizeof(word));
    const std::uint64_t marks =
        below(word ^ (kEachByte * Byte(delimiter_)), 1) | below(word, '\r' + 1);
    if (marks == 0) {
      at += sizeof(word);
      continue;
    }
    at += std::countr_zero(marks) / 8;
    if (stops_[Byte(*at)]) return at;
    ++at;
  }
}

// False if the buffer holds only a part of the record.
bool RecordReader::Split() {
  record_.cells.clear();
  record_.problem.clear();
  record_.line = line_;
  if (std::exchange(quoted_, false)) unescaped_.clear();
  const char* const end = &buffer_[end_];
  const char* at = &buffer_[begin_];
  std::int64_t breaks = 1;
  for (;; ++at) {
    const char* const start = at;
    while (pads_[Byte(*at)]) ++at;
    const Outcome outcome =
        *at == '"' ? SplitQuoted(at, breaks) : Outcome::kNotQuoted;
    if (outcome == Outcome::kNeedsMore) return false;
    if (outcome == Outcome::kNotQuoted) {
      const char* const first = keeps_padding_ ? start : at;
      at = FindStop(at);
      const char* last = at;
      while (last > first && pads_[Byte(last[-1])] && !keeps_padding_) --last;
      record_.cells.emplace_back(first, last - first);
    }
    if (*at != delimiter_ || record_.cells.size() > kMostColumns) break;
  }
  if (*at == '\r' && at[1] == '\n') ++at;
  if (at == end && !is_whole_) return false;
  begin_ = std::min<std::size_t>(at + 1 - buffer_.data(), end_);
  line_ += breaks;
  return true;
}

// A quote that opens no proper cell is left as text, so that the record ends
// with its line and does not swallow those after it.
RecordReader::Outcome RecordReader::SplitQuoted(const char*& at,
                                                std::int64_t& breaks) {
  quoted_ = true;
  const char* const end = &buffer_[end_];
  const std::string_view rest(
      at + 1, std::min<std::size_t>(end - at - 1, kMostCellBytes + 2));
  std::size_t close = rest.find('"');
  bool escapes = false;
  while (close < rest.size() && rest.substr(close + 1).starts_with('"')) {
    escapes = true;
    close = rest.find('"', close + 2);
  }
  if (close > kMostCellBytes) {
    if (!is_whole_ && rest.size() <= kMostCellBytes) return Outcome::kNeedsMore;
    record_.problem = "a quote is not closed within a cell's limit of 1 MiB";
    return Outcome::kNotQuoted;
  }
  const char* after = at + close + 2;
  while (pads_[Byte(*after)] && *after != delimiter_) ++after;
  if (after == end && !is_whole_) return Outcome::kNeedsMore;
  std::string_view text = rest.substr(0, close);
  if (!stops_[Byte(*after)]) {
    if (std::ranges::any_of(text, [&](char c) { return stops_[Byte(c)]; })) {
      record_.problem = "a quote is not closed at the end of its cell";
    }
    return Outcome::kNotQuoted;
  }
  breaks += CountLineBreaks(text);
  if (escapes) {
    text = unescaped_.emplace_back(absl::StrReplaceAll(text, {{"\"\"", "\""}}));
  }
  record_.cells.push_back(keeps_padding_ ? text
                                         : absl::StripAsciiWhitespace(text));
  at = after;
  return Outcome::kDone;
}

bool RecordReader::IsBlank() const {
  // A lone "" is how a table of one column has an empty cell.
  if (quoted_ && record_.cells.size() == 1) return false;
  return std::ranges::all_of(record_.cells, [](std::string_view cell) {
    return cell.empty() || (cell.size() == 1 && cell[0] == kDosEndOfFile);
  });
}

absl::Status RecordReader::CheckLimits(std::size_t bytes) const {
  if (record_.cells.size() > kMostColumns) {
    return ErrorAt(record_.line, absl::StrCat("has more than the limit of ",
                                              kMostColumns, " columns"));
  }
  if (bytes <= kMostCellBytes) return absl::OkStatus();
  if (bytes > kMostRecordBytes) {
    return ErrorAt(record_.line, "is longer than the limit of 64 MiB");
  }
  for (const std::string_view cell : record_.cells) {
    if (cell.size() <= kMostCellBytes) continue;
    return ErrorAt(record_.line, "a cell is longer than the limit of 1 MiB");
  }
  return absl::OkStatus();
}

}  // namespace sconce::internal
