// Covers the parsers of delimited text. The first byte chooses the options, and
// the rest is the file, whose target is the column "y".

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/trainer/data/table/read/delimited_file.h"
#include "sconce/trainer/data/table/read/read_table.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/numbers.h"

namespace sconce::internal {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

// Where a file is cut into chunks must not change its rows.
std::string Rows(std::string_view text, std::size_t chunk_bytes) {
  const auto file = OpenDelimitedFile(
      ShardInMemory(text), {.header = false, .chunk_bytes = chunk_bytes});
  std::string all;
  while (file.ok()) {
    const auto chunk = (*file)->Next({});
    if (!chunk.ok()) return "";
    if (*chunk == nullptr) break;
    while (const Record* row = (*chunk)->Next().value_or(nullptr)) {
      absl::StrAppend(&all, row->line, row->problem.empty() ? "" : "!",
                      absl::StrJoin(row->cells, "|"));
    }
  }
  return all;
}

void CheckCells(const Table& table) {
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    const float* cell = table.cells.row(row);
    for (const Column& column : table.columns) {
      const float value = *cell++;
      Require(!std::isinf(value));
      Require(column.format.kind != ColumnKind::kText || std::isnan(value) ||
              static_cast<std::size_t>(value) < column.spellings.size());
    }
  }
}

void ReadTwice(std::string_view bytes, std::uint8_t options) {
  const bool header = options & 1;
  TableRequest request = {.columns = {{.name = header ? "y" : "1",
                                       .field = "target",
                                       .is_target = true}},
                          .delimiter = options & 2 ? ' ' : '\0',
                          .encoding = options & 4 ? "shift_jis" : "",
                          .header = header,
                          .decimal = options & 8 ? kDecimalComma : kUnsettled,
                          .date_order = options & 16 ? kMonthFirst : kUnsettled,
                          .skip_bad_rows = (options & 32) != 0,
                          .chunk_bytes = options & 64 ? 32U : 1U << 16};
  // Two versions of a file, for training and for prediction.
  const std::size_t cut = bytes.find('\f');
  const absl::StatusOr<Table> first =
      ReadTable(std::vector{ShardInMemory(bytes.substr(0, cut))}, request);
  if (!first.ok()) return;
  CheckCells(*first);
  request.trained =
      TrainedLayout{first->delimiter, first->width, {first->columns[0].name}};
  request.keep_every_row = true;
  request.columns.clear();
  for (const Column& column : first->columns) {
    request.columns.push_back({column.name, "the model", column.format, true});
  }
  const absl::StatusOr<Table> second =
      ReadTable(std::vector{ShardInMemory(bytes.substr(cut + 1))}, request);
  if (second.ok()) CheckCells(*second);
}

}  // namespace
}  // namespace sconce::internal

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  namespace table = sconce::internal;
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data) + 1,
                               size - 1);
  table::ParseQuantity(bytes);
  table::ParseDate(bytes);
  table::Require(table::Rows(bytes, 16) == table::Rows(bytes, 1 << 16));
  table::ReadTwice(bytes, data[0]);
  return 0;
}
