#ifndef SCONCE_TRAINER_DATA_IDX_FORMAT_H_
#define SCONCE_TRAINER_DATA_IDX_FORMAT_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce {

inline constexpr std::uint64_t kMostIdxBytes = std::uint64_t{16} << 30;

// Parses an IDX file, the format of MNIST, gzipped or not. It refuses a header
// that claims more than the bytes can hold, or than kMostIdxBytes.
absl::StatusOr<at::Tensor> ParseIdx(std::string_view bytes);

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_IDX_FORMAT_H_
