#ifndef SCONCE_TRAINER_DATA_ARRAYS_IDENTITIES_H_
#define SCONCE_TRAINER_DATA_ARRAYS_IDENTITIES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/sample_identities.h"

namespace sconce::internal {

// A hash of each row. Throws, naming the row, for a value that is not finite.
std::vector<std::uint64_t> HashRows(const SourcedArray& array);

// Adds `array`, from the file at `path`, to `content`, and returns a key for
// each row. The rows of an array too large to hash at the start are known by
// their positions. It may throw as HashRows does.
std::vector<std::uint64_t> IdentifyRows(const SourcedArray& array,
                                        const std::string& path,
                                        DataContent& content);

// Makes those keys the same in whatever type of number the rows are saved. A
// row that float32 would blur keeps its key.
void RoundKeys(const SourcedArray& array, std::vector<std::uint64_t>& keys);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_IDENTITIES_H_
