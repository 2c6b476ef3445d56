// Reads the input as a table in JSON Lines, whose target is the column "y".
// The files in testdata/ make a first corpus.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sconce/trainer/data/table/read_table.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  namespace table = sconce::internal;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  table::ReadTable(
      std::vector{table::ShardInMemory(bytes, table::TableFormat::kJsonLines)},
      {.columns = {{.name = "y", .field = "target", .is_target = true}},
       .skip_bad_rows = size % 2 == 1,
       .most_unpacked_bytes = 1 << 20,
       .chunk_bytes = 256})
      .IgnoreError();
  return 0;
}
