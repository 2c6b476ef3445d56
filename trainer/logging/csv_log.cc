#include "sconce/trainer/logging/csv_log.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sconce/base/csv.h"
#include "sconce/base/files.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/logging/csv_table.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr std::size_t kPositionColumns = 2;

// The shortest text that reads back as `value`.
void AppendNumber(double value, std::string& out) {
  std::array<char, 32> digits;
  char* const begin = digits.data();
  if (std::isnan(value)) value = std::abs(value);
  out.append(begin, std::to_chars(begin, begin + digits.size(), value).ptr);
}

std::size_t CountCells(std::string_view row) {
  return std::ranges::count(row, ',') + 1;
}

class CsvLog : public BufferedLog {
 public:
  CsvLog(FileSystem& files, Path path)
      : files_(files), path_(std::move(path)) {}

  absl::Status Open(std::int64_t step) {
    ABSL_ASSIGN_OR_RETURN(const FileKind kind, files_.KindOf(path_));
    if (kind == FileKind::kMissing) return absl::OkStatus();
    std::string text;
    ABSL_ASSIGN_OR_RETURN(const CsvTable table, Read(text));
    std::vector<std::string_view> kept;
    std::size_t width = kPositionColumns;
    for (std::string_view row : table.rows) {
      std::int64_t its_step = 0;
      if (!absl::SimpleAtoi(row.substr(0, row.find(',')), &its_step) ||
          its_step > step || CountCells(row) > table.columns.size()) {
        continue;
      }
      row = row.substr(0, row.find_last_not_of(',') + 1);
      width = std::max(width, CountCells(row));
      kept.push_back(row);
    }
    // The columns that only dropped rows used go too.
    for (std::size_t i = kPositionColumns; i < width; ++i) {
      AddColumn(table.columns[i]);
    }
    return Replace(kept);
  }

  void Add(const Progress& progress, const Metrics& metrics,
           const LogRecord& /*record*/) override {
    cells_.assign(columns_.size(), std::nullopt);
    for (const auto& [name, value] : metrics) {
      if (IsPosition(name)) continue;
      const std::size_t column = ColumnOf(name);
      cells_.resize(columns_.size());
      cells_[column] = value;
    }
    absl::StrAppend(&buffer_, progress.step, ",",
                    progress.epoch_of_last_step());
    for (std::size_t i = kPositionColumns; i < cells_.size(); ++i) {
      buffer_ += ',';
      if (cells_[i].has_value()) AppendNumber(*cells_[i], buffer_);
    }
    buffer_ += '\n';
  }

  absl::Status Flush() override {
    if (buffer_.empty() || written_columns_ == columns_.size()) {
      return BufferedLog::Flush();
    }
    std::string text;
    CsvTable table;
    if (file_ != nullptr) {
      ABSL_ASSIGN_OR_RETURN(table, Read(text));
    }
    const std::string added = std::exchange(buffer_, "");
    for (const std::string_view row :
         absl::StrSplit(added, '\n', absl::SkipEmpty())) {
      table.rows.push_back(row);
    }
    return Replace(table.rows);
  }

 private:
  std::size_t AddColumn(const std::string& name) {
    indices_.emplace(name, columns_.size());
    columns_.push_back(name);
    return columns_.size() - 1;
  }

  std::size_t ColumnOf(const std::string& name) {
    const auto found = indices_.find(name);
    if (found != indices_.end()) return found->second;
    const std::string valid = ValidUtf8(name);
    return valid == name ? AddColumn(name) : ColumnOf(valid);
  }

  // The table's rows are views of `text`.
  absl::StatusOr<CsvTable> Read(std::string& text) {
    ABSL_ASSIGN_OR_RETURN(
        text,
        ReadFile(files_, path_, std::numeric_limits<std::uint64_t>::max()));
    if (text.empty()) return CsvTable();
    if (auto table = ParseCsvTable(text)) return *std::move(table);
    return absl::FailedPreconditionError(absl::StrCat(
        path_.string(), ": does not start with \"step,epoch\"; move it away"));
  }

  absl::Status Replace(const std::vector<std::string_view>& rows) {
    std::string text = CsvRow(columns_);
    for (const std::string_view row : rows) {
      const std::size_t cells = std::min(CountCells(row), columns_.size());
      text.append(row).append(columns_.size() - cells, ',').push_back('\n');
    }
    ABSL_RETURN_IF_ERROR(WriteFileAtomically(files_, path_, text));
    ABSL_ASSIGN_OR_RETURN(file_, files_.OpenForAppending(path_));
    written_columns_ = columns_.size();
    return absl::OkStatus();
  }

  FileSystem& files_;
  Path path_;
  std::vector<std::string> columns_ = {"step", "epoch"};
  absl::flat_hash_map<std::string, std::size_t> indices_;
  std::size_t written_columns_ = 0;
  // One row's values, kept for its memory.
  std::vector<std::optional<double>> cells_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BufferedLog>> OpenCsvLog(FileSystem& files,
                                                        const Path& path,
                                                        std::int64_t step) {
  auto log = std::make_unique<CsvLog>(files, path);
  ABSL_RETURN_IF_ERROR(log->Open(step));
  return log;
}

}  // namespace sconce::internal
