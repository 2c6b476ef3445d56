#include "sconce/trainer/data/table/read/shard_reader.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/table/read/delimited_file.h"
#include "sconce/trainer/data/table/read/json_lines.h"
#include "sconce/trainer/data/table/read/parquet_file.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

ShardInfo InfoOf(const Shard& shard) {
  ShardInfo info;
  if (!shard.name.empty())
    info.prefix = absl::Utf8SafeCHexEscape(ValidUtf8(shard.name)) + ": ";
  info.label = std::make_shared<std::string>(
      info.prefix + (shard.format == TableFormat::kParquet ? "row " : "line "));
  return info;
}

// Spark and others write an empty file for a partition without rows.
bool IsEmpty(const Shard& shard) {
  const auto file = shard.open();
  return file.ok() && (*file)->size() == 0;
}

}  // namespace

absl::Status ShardInfo::Blame(const absl::Status& status) const {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(prefix, status.message())};
}

absl::StatusOr<ShardReader> ShardReader::Open(
    std::span<const Shard> shards, const TableRequest& request,
    const std::vector<std::string>& json_keys) {
  ShardReader reader(shards, request, json_keys);
  ABSL_RETURN_IF_ERROR(reader.OpenNext());
  if (reader.file_ == nullptr) return absl::InvalidArgumentError("is empty");
  return reader;
}

absl::StatusOr<ShardChunk> ShardReader::Next() {
  while (file_ != nullptr) {
    absl::StatusOr<std::unique_ptr<RowChunk>> rows = file_->Next(wanted_);
    ABSL_RETURN_IF_ERROR(info_->Blame(rows.status()));
    if (*rows != nullptr) return ShardChunk{*std::move(rows), info_};
    ABSL_RETURN_IF_ERROR(OpenNext());
  }
  return ShardChunk();
}

absl::Status ShardReader::OpenNext() {
  file_.reset();
  while (!rest_.empty() && IsEmpty(rest_[0])) rest_ = rest_.subspan(1);
  if (rest_.empty()) return absl::OkStatus();
  const Shard& shard = rest_[0];
  rest_ = rest_.subspan(1);
  ShardInfo info = InfoOf(shard);
  ABSL_RETURN_IF_ERROR(info.Blame(OpenFile(shard, info)));
  info_ = std::make_shared<ShardInfo>(std::move(info));
  return absl::OkStatus();
}

absl::Status ShardReader::OpenFile(const Shard& shard, ShardInfo& info) {
  ABSL_ASSIGN_OR_RETURN(file_, shard.format == TableFormat::kParquet
                                   ? OpenParquetFile(shard, request_)
                               : shard.format == TableFormat::kJsonLines
                                   ? OpenJsonLines(shard, request_, json_keys_)
                                   : OpenDelimitedFile(shard, request_));
  const Layout& layout = file_->layout();
  ABSL_ASSIGN_OR_RETURN(const std::vector<SelectedColumn> columns,
                        SelectColumns(layout, request_, has_several_));
  if (info_ == nullptr) {
    layout_ = layout;
    columns_ = columns;
    request_.columns.assign(columns.begin(), columns.end());
    for (ColumnRequest& column : request_.columns) {
      if (column.field.empty()) column.field = "the first file's layout";
    }
  } else if (columns.size() > columns_.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("has a column ", Quoted(columns.back().name),
                     ", which the first file lacks; add it to data.drop"));
  }
  info.width = layout.names.size();
  wanted_.assign(layout.names.size(), false);
  for (const SelectedColumn& column : columns) {
    info.positions.push_back(column.position);
    if (column.position != SelectedColumn::kAbsent)
      wanted_[column.position] = true;
  }
  constexpr std::size_t kMostWarnings = 10;
  for (const std::string& warning : layout.warnings) {
    if (warnings_.size() < kMostWarnings)
      warnings_.push_back(info.prefix + warning);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> JsonKeysOf(
    std::span<const Shard> shards, const TableRequest& request,
    bool of_all_lines) {
  std::vector<std::string> keys;
  for (const Shard& shard : shards) {
    if (shard.format != TableFormat::kJsonLines) continue;
    ABSL_RETURN_IF_ERROR(InfoOf(shard).Blame(
        CollectJsonKeys(shard, request, of_all_lines, keys)));
    if (!of_all_lines && !keys.empty()) break;
  }
  return keys;
}

}  // namespace sconce::internal
