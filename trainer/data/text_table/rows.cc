#include "sconce/trainer/data/text_table/rows.h"

#include <c10/util/Exception.h>

#include <algorithm>

#include "sconce/base/context.h"
#include "sconce/base/json_object.h"
#include "sconce/base/logging.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/shard_reader.h"

namespace sconce::internal::text_table {
namespace {

TableRequest RequestFor(const TextTableConfig& config,
                        const std::vector<Column>& columns) {
  // With a layout, no other column is read.
  TableRequest request = {
      .trained = TrainedLayout(),
      .delimiter = OrThrow(ParseDelimiter(config.delimiter())),
      .encoding = config.encoding(),
      .is_verbatim = true};
  for (const Column& column : columns) {
    const auto is_same = [&](const ColumnRequest& other) {
      return other.name == column.name;
    };
    // The column to split by may be one of the inputs.
    if (column.name.empty() || (column.field == "split_by_group" &&
                                std::ranges::any_of(request.columns, is_same)))
      continue;
    request.columns.push_back(
        {.name = column.name, .field = "data." + column.field});
  }
  return request;
}

}  // namespace

const std::string& Cell::Text() const {
  TORCH_CHECK(!is_nested, "data.", field,
              " needs text, but its cell holds a list or an object");
  return content;
}

bool Cell::IsList() const {
  return content.starts_with('[') &&
         (is_nested ||
          (!NestsTooDeep(content) && nlohmann::json::accept(content)));
}

nlohmann::ordered_json Cell::List() const {
  TORCH_CHECK(IsList(), "data.", field, " needs a list, written as JSON");
  return nlohmann::ordered_json::parse(content);
}

void ForEachRow(
    const TextTableConfig& config, const std::string& path,
    const std::vector<Column>& columns,
    absl::FunctionRef<void(const std::vector<Cell>&, const std::string&)>
        take) {
  std::vector<std::string> others = {config.val_path(), config.test_path()};
  std::erase_if(others, [&](const std::string& other) {
    return other.empty() || path != config.path() || other == path;
  });
  const std::vector<Shard> shards = OrThrow(ListShards(path, others));
  const TableRequest request = RequestFor(config, columns);
  const std::vector<std::string> keys =
      OrThrow(JsonKeysOf(shards, request, /*of_all_lines=*/true));
  ShardReader reader = OrThrow(ShardReader::Open(shards, request, keys));
  for (const std::string& note : reader.layout().notes)
    LOG(INFO) << path << ": " << note;
  std::vector<Cell> cells(columns.size());
  for (ShardChunk chunk; (chunk = OrThrow(reader.Next())).rows != nullptr;) {
    while (true) {
      const absl::StatusOr<const Record*> next = chunk.rows->Next();
      OrThrow(chunk.shard->Blame(next.status()));
      if (*next == nullptr) break;
      const Record& row = **next;
      const std::string place =
          absl::StrCat(Place{row.line, chunk.shard->label});
      TORCH_CHECK(row.problem.empty(), place, ": ", row.problem);
      for (std::size_t i = 0; i < columns.size(); ++i) {
        cells[i] = {.field = columns[i].field};
        if (columns[i].name.empty()) continue;
        const std::size_t position =
            chunk.shard
                ->positions[std::ranges::find(request.columns, columns[i].name,
                                              &ColumnRequest::name) -
                            request.columns.begin()];
        cells[i].content = row.cells[position];
        cells[i].is_nested = std::ranges::count(row.nested, position) > 0;
        TORCH_CHECK(IsUtf8(cells[i].content), place, ": data.",
                    columns[i].field, " is not UTF-8");
      }
      InContext(place, [&] { take(cells, place); });
    }
  }
}

}  // namespace sconce::internal::text_table
