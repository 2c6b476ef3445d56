#include "sconce/trainer/data/table/read/delimited_file.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/text_decoder.h"
#include "sconce/trainer/data/table/read/layout.h"
#include "sconce/trainer/data/table/read/text_chunks.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

class DelimitedChunk : public RowChunk {
 public:
  DelimitedChunk(TextChunk text, std::shared_ptr<const Layout> layout,
                 bool keeps_empty_rows, Footer footer)
      : records_(std::move(text.text), layout->delimiter, text.first_line),
        layout_(std::move(layout)),
        keeps_empty_rows_(keeps_empty_rows),
        footer_(footer) {}

  absl::StatusOr<const Record*> Next() override {
    Record& row = records_.record();
    while (true) {
      ABSL_ASSIGN_OR_RETURN(const bool more, records_.Next());
      if (!more) return nullptr;
      if (row.line <= layout_->lines_above) continue;
      // A line without a delimiter is a row only in a table of one column.
      if (row.cells.size() == 1 && layout_->width > 1 &&
          (absl::StripAsciiWhitespace(row.cells[0]).empty() ||
           records_.IsBlank())) {
        continue;
      }
      if (!records_.IsBlank()) {
        if (row.problem.empty()) CheckShape(row);
        return &row;
      }
      if (!keeps_empty_rows_) continue;
      row.cells.assign(layout_->width, "");
      return &row;
    }
  }

  std::int64_t NextNumbers(std::span<const int> conventions,
                           double* values) override {
    // Only Next knows a header of numbers from data.
    if (records_.line() <= layout_->lines_above ||
        conventions.size() != layout_->width)
      return 0;
    if (marks_.empty()) {
      for (const int convention : conventions) {
        const char mark = convention == kDecimalPoint ? '.' : ',';
        marks_ += convention == kUnsettled ? layout_->delimiter : mark;
      }
    }
    return records_.NextNumbers(marks_, values);
  }

  void KeepPadding() { records_.KeepPadding(); }

  Footer footer() const override { return footer_; }

 private:
  void CheckShape(Record& row) const {
    const std::vector<std::string>& names = layout_->names;
    const std::size_t named = std::min(names.size(), row.cells.size());
    if (row.cells.size() != layout_->width ||
        !std::all_of(row.cells.begin() + named, row.cells.end(),
                     [](std::string_view cell) { return cell.empty(); })) {
      const bool has_extra = row.cells.size() == layout_->width;
      row.problem = absl::StrCat(
          "has ", Counted(row.cells.size(), "cell"), ", but the table has ",
          Counted(has_extra ? names.size() : layout_->width, "column"));
    } else if (layout_->header_line > 0 && named > 1 &&
               std::equal(names.begin(), names.begin() + named,
                          row.cells.begin()) &&
               !ParsePlainNumber(names[named - 1], kDecimalPoint)) {
      row.problem = "repeats the header";
    }
  }

  RecordReader records_;
  std::shared_ptr<const Layout> layout_;
  bool keeps_empty_rows_;
  Footer footer_;
  std::string marks_;
};

std::size_t RecordsEnd(std::string_view text, char delimiter) {
  text = text.substr(0, LinesEnd(text));
  if (!absl::StrContains(text, '"')) return text.size();
  RecordReader records(std::string(text), delimiter, 1, /*is_whole=*/false);
  while (true) {
    const absl::StatusOr<bool> more = records.Next();
    // Whoever parses the chunk meets the error again, and knows its line.
    if (!more.ok()) return text.size();
    if (!*more) return records.offset();
  }
}

class DelimitedFile : public TableFile {
 public:
  DelimitedFile(TextChunks text, Layout layout, const TableRequest& request)
      : text_(std::move(text)),
        layout_(std::make_shared<Layout>(std::move(layout))),
        keeps_empty_rows_(request.keep_every_row),
        is_verbatim_(request.is_verbatim) {}

  const Layout& layout() const override { return *layout_; }

  absl::StatusOr<std::unique_ptr<RowChunk>> Next(
      const std::vector<bool>& /*wanted*/) override {
    if (text_.is_done()) return std::move(footer_);
    const char delimiter = layout_->delimiter;
    ABSL_ASSIGN_OR_RETURN(
        TextChunk chunk,
        text_.Take(
            [&](std::string_view text) { return RecordsEnd(text, delimiter); },
            std::string(" \t\r\n") + delimiter));
    if (chunk.is_last && !is_verbatim_) {
      ABSL_ASSIGN_OR_RETURN(const Ending ending,
                            FindEnding(chunk.text, chunk.first_line, *layout_));
      chunk.text.resize(ending.rows_end);
      std::string rest = chunk.text.substr(ending.data_end);
      chunk.text.resize(ending.data_end);
      if (ending.footer != Footer::kNone) {
        footer_ = std::make_unique<DelimitedChunk>(
            TextChunk{std::move(rest),
                      chunk.first_line + CountLineBreaks(chunk.text)},
            layout_, keeps_empty_rows_, ending.footer);
      }
    }
    auto rows = std::make_unique<DelimitedChunk>(
        std::move(chunk), layout_, keeps_empty_rows_, Footer::kNone);
    if (is_verbatim_) rows->KeepPadding();
    return rows;
  }

 private:
  TextChunks text_;
  std::shared_ptr<const Layout> layout_;
  bool keeps_empty_rows_;
  bool is_verbatim_;
  std::unique_ptr<RowChunk> footer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableFile>> OpenDelimitedFile(
    const Shard& shard, const TableRequest& request) {
  ABSL_ASSIGN_OR_RETURN(TextChunks text, TextChunks::Open(shard, request));
  ABSL_ASSIGN_OR_RETURN(const std::string_view head, text.Peek(4));
  ABSL_ASSIGN_OR_RETURN(Layout layout, FindLayout(head, request));
  return std::make_unique<DelimitedFile>(std::move(text), std::move(layout),
                                         request);
}

}  // namespace sconce::internal
