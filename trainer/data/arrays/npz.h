#ifndef SCONCE_TRAINER_DATA_ARRAYS_NPZ_H_
#define SCONCE_TRAINER_DATA_ARRAYS_NPZ_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {

// Arrays by name, each read only when it is asked for.
using ArrayReaders =
    std::map<std::string, std::function<absl::StatusOr<Array>()>>;

// Reads the directory of NumPy's zip archive. `bytes` are those of `file`, and
// both must outlive the readers. A stored array refers to `bytes`, has no owner
// and is not checked against its CRC; a deflated one is unpacked and checked.
absl::StatusOr<ArrayReaders> ListNpz(const ReadableFile& file,
                                     std::string_view bytes,
                                     std::uint64_t max_unpacked_bytes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_NPZ_H_
