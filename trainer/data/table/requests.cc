#include "sconce/trainer/data/table/requests.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/files/version_1_encoding.h"
#include "sconce/trainer/data/table/fit.h"
#include "sconce/trainer/data/table/row_identity.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr std::uint64_t kUsualMemoryBytes = 512 << 20;

std::string CacheFolder(const TableConfig& config) {
  if (!config.cache_dir().empty()) return config.cache_dir();
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables meanwhile.
  const char* const given = std::getenv("TMPDIR");
  // /tmp is often in memory.
  return given != nullptr && *given != 0 ? given : "/var/tmp";
}

absl::Status AddOptions(const TableConfig& config, TableRequest& request) {
  ABSL_ASSIGN_OR_RETURN(request.delimiter, ParseDelimiter(config.delimiter()));
  request.encoding = config.encoding();
  request.header = config.header();
  request.header_line = config.header_line();
  if (!config.header() && config.has_header_line())
    return absl::InvalidArgumentError(
        "data.header_line needs data.header=true");
  // The enums list the conventions in order, after "detect".
  request.decimal = config.decimal() + kUnsettled;
  request.date_order = config.date_order() + kUnsettled;
  for (const std::string& word : config.missing())
    request.missing.push_back(Tidy(word));
  request.usual_missing = config.usual_missing();
  request.skip_bad_rows = config.skip_bad_rows();
  request.doubtful_rows = static_cast<DoubtfulRows>(config.doubtful_rows());
  if (config.has_max_unpacked_bytes())
    request.most_unpacked_bytes = config.max_unpacked_bytes();
  request.cache_folder = CacheFolder(config);
  return absl::OkStatus();
}

std::vector<ColumnRequest> TargetRequests(const TableConfig& config) {
  std::vector<ColumnRequest> targets = {
      {.name = config.target(), .field = "data.target"}};
  for (const std::string& name : config.extra_targets())
    targets.push_back({.name = name, .field = "data.extra_targets"});
  for (ColumnRequest& target : targets) {
    target.is_target = true;
    if (config.task() == TableConfig::CLASSIFICATION && targets.size() == 1)
      target.format.kind = ColumnKind::kText;
    if (config.task() == TableConfig::REGRESSION)
      target.format.kind = ColumnKind::kNumber;
  }
  return targets;
}

// Pooling a folder's own splits would train on its test.
absl::Status CheckIsOneSplit(const std::vector<Shard>& shards) {
  const auto named = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::find_if(shards, [&](const Shard& shard) {
      const std::vector<std::string> parts = absl::StrSplit(
          absl::AsciiStrToLower(shard.name), absl::ByAnyChar("/._-= "));
      return std::ranges::find_first_of(parts, words) != parts.end();
    });
  };
  const auto train = named({"train", "training"});
  const auto held_out =
      named({"val", "valid", "validation", "test", "testing"});
  if (train == shards.end() || held_out == shards.end() || train == held_out)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "holds both ", Quoted(train->name), " and ", Quoted(held_out->name),
      "; name what is held out in data.val_path and data.test_path, or pool "
      "the files with a glob"));
}

}  // namespace

bool Lists(const google::protobuf::RepeatedPtrField<std::string>& names,
           const std::string& name) {
  return std::ranges::count(names, NameKey(name), NameKey) > 0;
}

TableRequest FirstRequest(const TableConfig& config) {
  TableRequest request = {.columns = TargetRequests(config),
                          .drop = {config.drop().begin(), config.drop().end()}};
  for (const std::string& name : config.categorical()) {
    request.columns.push_back(
        {name, "data.categorical", {.kind = ColumnKind::kText}});
  }
  for (const std::string& name : config.numeric()) {
    request.columns.push_back(
        {name, "data.numeric", {.kind = ColumnKind::kNumber}});
  }
  return request;
}

TableRequest LaterRequest(const FittedTable& fitted, bool with_targets) {
  TableRequest request = {
      .trained =
          TrainedLayout{.delimiter = static_cast<char>(fitted.delimiter()),
                        .width = static_cast<std::size_t>(fitted.width())},
      .keep_every_row = !with_targets};
  for (const FittedColumn& column : TargetsOf(fitted)) {
    request.trained->targets.push_back(column.name());
    if (!with_targets) continue;
    ColumnRequest& target = request.columns.emplace_back(RequestFor(column));
    target.is_target = true;
    target.has_numbered_classes = column.matching() == FittedColumn::BY_NUMBER;
  }
  for (const FittedColumn& column : fitted.inputs())
    request.columns.emplace_back(RequestFor(column)).was_complete =
        !column.marks_missing();
  if (!with_targets) return request;
  for (const FittedColumn& column : fitted.unused()) {
    if (RequestFor(column).format.kind == ColumnKind::kText &&
        !Lists(fitted.identifying(), column.name()) &&
        std::ranges::count(fitted.split_rules(), NameKey(column.name()),
                           [](const SplitRule& rule) {
                             return NameKey(rule.column());
                           }) == 0) {
      continue;
    }
    request.columns.emplace_back(RequestFor(column)).required = false;
  }
  return request;
}

absl::StatusOr<TableRequest> WarmRequest(const TableConfig& config,
                                         const FittedTable& former) {
  for (const FittedColumn& input : former.inputs()) {
    const bool is_text = RequestFor(input).format.kind == ColumnKind::kText;
    if (Lists(config.drop(), input.name()) ||
        Lists(is_text ? config.numeric() : config.categorical(), input.name()))
      return absl::InvalidArgumentError(
          absl::StrCat("the weights read column ", Quoted(input.name()),
                       " in another way than the config asks"));
  }
  TableRequest request = LaterRequest(former, /*with_targets=*/true);
  const std::vector<ColumnRequest> targets = TargetRequests(config);
  const auto is_same = [](const ColumnRequest& now, const ColumnRequest& then) {
    return NameKey(now.name) == NameKey(then.name) &&
           (now.format.kind == ColumnKind::kUnknown ||
            now.format.kind == then.format.kind);
  };
  if (std::ranges::equal(
          targets,
          std::span(request.columns).first(request.trained->targets.size()),
          is_same)) {
    return request;
  }
  std::erase_if(request.columns, [&](const ColumnRequest& column) {
    return column.is_target ||
           (!column.required &&
            (NameKey(column.name) == NameKey(config.target()) ||
             Lists(config.extra_targets(), column.name)));
  });
  request.columns.insert(request.columns.begin(), targets.begin(),
                         targets.end());
  request.trained->targets.clear();
  for (const ColumnRequest& target : targets)
    request.trained->targets.push_back(target.name);
  return request;
}

TableRequest WithColumnsOf(const SplitBy& by, TableRequest request) {
  for (const ColumnRequest& column :
       {ColumnRequest{
            by.group, "data.split_by_group", {.kind = ColumnKind::kText}},
        ColumnRequest{.name = by.time, .field = "data.split_by_time"}}) {
    const auto is_it = [&](const std::string& name) {
      return NameKey(name) == NameKey(column.name);
    };
    if (column.name.empty() ||
        std::ranges::any_of(request.columns, is_it, &ColumnRequest::name))
      continue;
    std::erase_if(request.drop, is_it);
    request.columns.push_back(column);
  }
  return request;
}

TableRequest WithIdentifyingColumns(const FittedTable& former,
                                    TableRequest request) {
  for (const std::string& name : IdentifyingColumns(former)) {
    const FittedColumn* const column = FindFitted(former, name);
    if (column != nullptr &&
        std::erase_if(request.drop, [&](const std::string& dropped) {
          return NameKey(dropped) == NameKey(name);
        }) > 0) {
      request.columns.emplace_back(RequestFor(*column)).field = "data.drop";
    }
  }
  return request;
}

absl::StatusOr<Table> Read(const TableConfig& config, const TableSource& source,
                           TableRequest request) {
  ABSL_RETURN_IF_ERROR(AddOptions(config, request));
  if (source.may_stream) {
    request.most_bytes_in_memory = config.has_max_memory_bytes()
                                       ? config.max_memory_bytes()
                                       : kUsualMemoryBytes;
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Shard> shards,
                        ListShards(source.path, source.others));
  if (!request.keep_every_row && std::filesystem::is_directory(source.path))
    ABSL_RETURN_IF_ERROR(CheckIsOneSplit(shards));
  request.is_version_1 = source.is_version_1;
  if (source.is_version_1 && shards[0].format == TableFormat::kDelimited) {
    ABSL_ASSIGN_OR_RETURN(const ByteSource bytes,
                          OpenBytes(shards[0], request.most_unpacked_bytes));
    request.encoding = EncodingInVersion1(bytes, request.encoding);
  }
  // Given first, since a column that is reported missing may be one of those.
  LOG_IF(WARNING, shards[0].name.find('=') < shards[0].name.rfind('/') &&
                      absl::StrContains(shards[0].name, '/'))
      << source.path << ": the values in the names of folders, as in "
      << Quoted(shards[0].name) << ", are not read as columns";
  ABSL_ASSIGN_OR_RETURN(Table table, ReadTable(shards, std::move(request)));
  if (shards.size() > 1)
    LOG(INFO) << source.path << ": " << table.cells.rows() << " rows in "
              << shards.size() << " files";
  Note(source.path, table.notes);
  Warn(source.path, table.warnings);
  return table;
}

void Warn(const std::string& path, const std::vector<std::string>& warnings) {
  for (const std::string& line : warnings) LOG(WARNING) << path << ": " << line;
}

void Note(const std::string& path, const std::vector<std::string>& notes) {
  for (const std::string& line : notes) LOG(INFO) << path << ": " << line;
}

absl::Status InFile(const std::string& path,
                    absl::FunctionRef<absl::Status()> work) {
  absl::Status status = CatchAsStatus(work);
  // In other words than those that bring advice on the size of a batch.
  if (absl::IsResourceExhausted(status)) {
    status = absl::ResourceExhaustedError(
        "the table does not fit in memory; in a new run, a lower "
        "data.max_memory_bytes makes it stream from disk");
  }
  return WithContext(status, path);
}

}  // namespace sconce::internal
