#include "sconce/trainer/data/table/read/load.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/read/convert.h"
#include "sconce/trainer/data/table/read/doubts.h"
#include "sconce/trainer/data/table/read/in_order.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

void Merge(const Summary& part, Summary& whole) {
  whole.count += part.count;
  whole.sum += part.sum;
  whole.least = std::min(whole.least, part.least);
  whole.most = std::max(whole.most, part.most);
  whole.binary += part.binary;
}

// A table in memory needs more for each row than its cells, to be split.
std::uint64_t MostBytesOfCells(const Conversion& conversion) {
  constexpr std::size_t kBytesToSplitARow = 48;
  const std::size_t row_bytes = conversion.row_width * sizeof(float);
  return conversion.request.most_bytes_in_memory /
         (row_bytes + kBytesToSplitARow) * row_bytes;
}

// Joins converted chunks into a table.
class Assembler {
 public:
  explicit Assembler(const Conversion& conversion)
      : request_(conversion.request),
        table_{
            .columns = conversion.columns,
            .cells = Cells(conversion.row_width, MostBytesOfCells(conversion),
                           request_.cache_folder)},
        codes_(table_.columns.size()) {
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      if (table_.columns[i].is_target) targets_.push_back(i);
      if (table_.columns[i].format.kind == ColumnKind::kText)
        texts_.push_back(i);
    }
  }

  bool is_contradicted() const { return is_contradicted_; }

  absl::Status Add(const ConvertedChunk& chunk,
                   const std::shared_ptr<const ShardInfo>& shard,
                   Footer footer) {
    if (std::exchange(shard_, shard) != shard) {
      of_shard_.assign(table_.columns.size(), {});
      next_line_ = 0;
    }
    if (footer != Footer::kNone) {
      ABSL_ASSIGN_OR_RETURN(const bool is_data, IsData(chunk, footer));
      if (!is_data) return absl::OkStatus();
    }
    is_contradicted_ = chunk.contradicts;
    if (is_contradicted_) return absl::CancelledError();
    ABSL_RETURN_IF_ERROR(chunk.error);
    if (chunk.bad_rows > 0) {
      if (!request_.skip_bad_rows) {
        return ErrorAt(At(chunk.first_bad_line),
                       absl::StrCat(chunk.cause, "; correct it", chunk.remedies,
                                    ", or set data.skip_bad_rows=true"));
      }
      bad_.Add(chunk.cause, At(chunk.first_bad_line));
      bad_.count += chunk.bad_rows - 1;
    }
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      Merge(chunk.summaries[i], of_shard_[i]);
      Merge(chunk.summaries[i], table_.columns[i].summary);
    }
    const std::set<std::size_t> totals = FindTotals(chunk);
    if (!totals.empty() && request_.doubtful_rows == DoubtfulRows::kStop) {
      return ErrorAt(
          At(chunk.lines[*totals.begin()]),
          "sums up rows above it; set data.doubtful_rows to SKIP or KEEP");
    }
    AddRows(chunk, totals);
    return absl::OkStatus();
  }

  absl::StatusOr<Table> Finish() && {
    if (!request_.is_version_1)
      ABSL_RETURN_IF_ERROR(CheckMissingClasses(table_, missing_classes_));
    ABSL_RETURN_IF_ERROR(CheckFirstRow());
    std::vector<std::string>& warnings = table_.warnings;
    if (totals_.count > 0) {
      warnings.push_back(absl::StrCat("left out ",
                                      Counted(totals_.count, "row"),
                                      " of totals, first at ", totals_.place));
    }
    if (footers_.count > 0) {
      warnings.push_back(absl::StrCat(
          footers_.place,
          ": sums up the rows above, and is left out with any below",
          footers_.count > 1 ? "; so are such rows in later files" : ""));
    }
    if (bad_.count > 0) {
      warnings.push_back(absl::StrCat(
          request_.keep_every_row ? "took what is unreadable as missing in "
                                  : "skipped ",
          Counted(bad_.count, "bad row"), ", first at ", bad_.place, ": ",
          bad_.example));
    }
    if (without_values_.count > 0) {
      warnings.push_back(absl::StrCat("every value is missing in ",
                                      Counted(without_values_.count, "row"),
                                      ", first at ", without_values_.place));
    }
    if (without_target_.count > 0) {
      warnings.push_back(
          absl::StrCat("left out ", Counted(without_target_.count, "row"),
                       " with no ", Quoted(without_target_.example),
                       ", first at ", without_target_.place));
    }
    return std::move(table_);
  }

 private:
  Place At(std::int64_t line) const { return {line, shard_->label}; }

  // Decides on the last rows of a file, which call themselves a summary.
  absl::StatusOr<bool> IsData(const ConvertedChunk& chunk, Footer footer) {
    const bool is_readable = !chunk.lines.empty() &&
                             chunk.lines[0] == chunk.first_line &&
                             chunk.first_bad_line != chunk.first_line;
    if (is_readable && request_.doubtful_rows != DoubtfulRows::kSkip &&
        !request_.is_version_1 &&
        MayBeData(table_.columns, chunk.values.data(), footer, of_shard_)) {
      // An output for the last row puts no other out of line.
      if (request_.doubtful_rows == DoubtfulRows::kKeep ||
          request_.keep_every_row)
        return true;
      return ErrorAt(At(chunk.first_line),
                     "looks like a row of totals, but does not sum up the rows "
                     "above; set data.doubtful_rows to SKIP or KEEP");
    }
    footers_.Add("", At(chunk.first_line));
    return false;
  }

  // Totals come from spreadsheets, so only a table's start is searched. At
  // prediction, an output for one puts no other out of line.
  bool SeeksTotals() const {
    return !request_.is_version_1 && !request_.keep_every_row &&
           request_.doubtful_rows != DoubtfulRows::kKeep &&
           table_.cells.rows() < 1 << 16;
  }

  std::set<std::size_t> FindTotals(const ConvertedChunk& chunk) {
    std::set<std::size_t> totals;
    for (std::size_t i = 0; i < chunk.lines.size() && SeeksTotals(); ++i) {
      const float* const row = &chunk.values[i * table_.cells.width()];
      const auto has = [&](std::size_t column) {
        return !std::isnan(row[column]);
      };
      if (section_.AreIn(table_.columns, row) ||
          all_.AreIn(table_.columns, row)) {
        if (std::ranges::all_of(targets_, has)) totals.insert(i);
        section_ = {};
        continue;
      }
      section_.Add(table_.columns, row);
      all_.Add(table_.columns, row);
    }
    return totals;
  }

  absl::Status CheckFirstRow() const {
    if (!SeeksTotals() || table_.cells.rows() < 2) return absl::OkStatus();
    RowSums below;
    for (std::int64_t row = 1; row < table_.cells.rows(); ++row)
      below.Add(table_.columns, table_.cells.row(row));
    if (!below.AreIn(table_.columns, table_.cells.row(0)))
      return absl::OkStatus();
    return absl::InvalidArgumentError(table_.NameOf(0) +
                                      ": sums up the rows below it; remove it, "
                                      "or set data.doubtful_rows=KEEP");
  }

  void AddRows(const ConvertedChunk& chunk,
               const std::set<std::size_t>& totals) {
    const auto is_complete = [&](std::size_t column) {
      return chunk.summaries[column].count == std::ssize(chunk.lines);
    };
    if (texts_.empty() && totals.empty() && is_complete(0) &&
        std::ranges::all_of(targets_, is_complete)) {
      for (std::size_t i = 0; i < chunk.lines.size(); ++i)
        NotePlace(table_.cells.rows() + i, chunk.lines[i]);
      table_.cells.Append(chunk.values);
      return;
    }
    std::vector<std::vector<float>> codes(texts_.size());
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      for (const ConvertedChunk::Word& word : chunk.words[texts_[i]])
        codes[i].push_back(CodeOf(word, texts_[i]));
    }
    const std::size_t width = table_.cells.width();
    std::vector<float> row(width);
    for (std::size_t index = 0; index < chunk.lines.size(); ++index) {
      if (totals.contains(index)) {
        totals_.Add("", At(chunk.lines[index]));
        continue;
      }
      const float* const given = &chunk.values[index * width];
      const float* values = given;
      if (!texts_.empty()) {
        std::copy_n(given, width, row.data());
        values = row.data();
      }
      for (std::size_t i = 0; i < texts_.size(); ++i) {
        float& cell = row[texts_[i]];
        if (!std::isnan(cell)) cell = codes[i][static_cast<std::size_t>(cell)];
      }
      const auto lacking = std::ranges::find_if(
          targets_, [&](std::size_t i) { return std::isnan(values[i]); });
      if (lacking != targets_.end()) {
        LeaveOut(chunk, index, *lacking, given[*lacking]);
        continue;
      }
      if (std::all_of(values, values + width,
                      [](float x) { return std::isnan(x); }))
        without_values_.Add("", At(chunk.lines[index]));
      NotePlace(table_.cells.rows(), chunk.lines[index]);
      std::copy_n(values, width, table_.cells.Append());
    }
  }

  void NotePlace(std::int64_t row, std::int64_t line) {
    constexpr std::size_t kMostPlaces = 1 << 16;
    const std::size_t count = table_.places.size();
    if (std::exchange(next_line_, line + 1) != line && count <= kMostPlaces)
      table_.places[row] = count < kMostPlaces ? At(line) : Place();
  }

  void LeaveOut(const ConvertedChunk& chunk, std::size_t row,
                std::size_t target, float word) {
    const Place place = At(chunk.lines[row]);
    without_target_.Add(table_.columns[target].name, place);
    if (std::isnan(word)) return;
    const std::string text =
        Tidy(chunk.words[target][static_cast<std::size_t>(word)].text);
    if (!IsMissing(text, ColumnKind::kText, only_given_words_))
      missing_classes_[text].Add(text, place);
  }

  float CodeOf(const ConvertedChunk::Word& word, std::size_t index) {
    auto& codes = codes_[index];
    if (const auto found = codes.find(word.text); found != codes.end())
      return found->second;
    Column& column = table_.columns[index];
    // A float counts exactly up to 2^24.
    if (codes.size() >= (column.is_declared ? 1U << 24 : 1U << 18)) {
      column.overflowed = true;
      return kMissing;
    }
    std::string tidy = Tidy(word.text);
    if (IsMissing(tidy, ColumnKind::kText, request_))
      return codes[word.text] = kMissing;
    std::string verbatim = tidy == word.text ? "" : word.text;
    column.spellings.push_back(
        {std::move(tidy), std::move(verbatim), At(word.line)});
    return codes[word.text] = column.spellings.size() - 1;
  }

  const TableRequest& request_;
  const TableRequest only_given_words_ = {.missing = request_.missing,
                                          .usual_missing = false};
  Table table_;
  std::vector<absl::flat_hash_map<std::string, float>> codes_;
  std::vector<std::size_t> targets_;
  std::vector<std::size_t> texts_;
  std::shared_ptr<const ShardInfo> shard_;
  std::vector<Summary> of_shard_;
  std::int64_t next_line_ = 0;
  bool is_contradicted_ = false;
  Tally bad_;
  Tally footers_;
  Tally totals_;
  // Of the rows since the last subtotal, and of all.
  RowSums section_;
  RowSums all_;
  Tally without_target_;
  Tally without_values_;
  // The words such as NA for which rows were left out.
  std::map<std::string, Tally> missing_classes_;
};

}  // namespace

absl::StatusOr<std::optional<Table>> LoadTable(ShardReader& reader,
                                               const TableRequest& request,
                                               Formats formats,
                                               bool is_tentative) {
  Conversion conversion = {.request = request,
                           .requested = reader.columns(),
                           .row_width = formats.columns.size(),
                           .is_tentative = is_tentative,
                           .possible_codes = std::move(formats.possible_codes)};
  for (std::size_t i = 0; i < formats.columns.size(); ++i) {
    const SelectedColumn& selected = reader.columns()[i];
    Column& column = conversion.columns.emplace_back(
        Column{.name = selected.name,
               .format = formats.columns[i],
               .is_declared = selected.format.kind != ColumnKind::kUnknown,
               .is_target = selected.is_target});
    if (column.is_target && column.format.origin != 0 && !request.is_version_1)
      column.remainder = conversion.row_width++;
  }
  Assembler assembler(conversion);
  const absl::Status status = RunInOrder([&]() -> absl::StatusOr<ParallelPart> {
    ABSL_ASSIGN_OR_RETURN(ShardChunk chunk, reader.Next());
    if (chunk.rows == nullptr) return ParallelPart();
    return ParallelPart([&, chunk = std::move(chunk)]() -> SerialPart {
      return [&assembler, converted = Convert(chunk, conversion),
              shard = chunk.shard, footer = chunk.rows->footer()] {
        return assembler.Add(converted, shard, footer);
      };
    });
  });
  if (assembler.is_contradicted()) return std::nullopt;
  ABSL_RETURN_IF_ERROR(status);
  ABSL_ASSIGN_OR_RETURN(Table table, std::move(assembler).Finish());
  for (const auto* earlier :
       {&std::as_const(formats.warnings), &reader.warnings()})
    table.warnings.insert(table.warnings.begin(), earlier->begin(),
                          earlier->end());
  return table;
}

}  // namespace sconce::internal
