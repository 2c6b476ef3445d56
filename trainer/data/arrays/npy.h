#ifndef SCONCE_TRAINER_DATA_ARRAYS_NPY_H_
#define SCONCE_TRAINER_DATA_ARRAYS_NPY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Reads the header of NumPy's format, versions 1 to 3, and checks that the rest
// of `bytes` is just the array, which then refers to them.
absl::StatusOr<Array> ParseNpy(std::string_view bytes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_NPY_H_
