#ifndef SCONCE_TRAINER_TESTING_TABLE_FUZZING_H_
#define SCONCE_TRAINER_TESTING_TABLE_FUZZING_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "sconce/trainer/data/table/read/read_table.h"

namespace sconce::internal {

// Reads a fuzzer's input as a table whose target is the column "y". The files
// in testdata/ make a first corpus.
inline void FuzzFormat(TableFormat format, const std::uint8_t* data,
                       std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  ReadTable(std::vector{ShardInMemory(bytes, format)},
            {.columns = {{.name = "y", .field = "target", .is_target = true}},
             .skip_bad_rows = size % 2 == 1,
             .most_unpacked_bytes = 1 << 20,
             .chunk_bytes = 256})
      .IgnoreError();
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_TESTING_TABLE_FUZZING_H_
