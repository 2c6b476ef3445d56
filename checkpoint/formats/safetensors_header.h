#ifndef SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_HEADER_H_
#define SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_HEADER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"

namespace sconce {

// Python's reader has the same limit.
inline constexpr std::uint64_t kMostSafetensorsHeaderBytes = 100'000'000;
inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

// Reads the header, and checks that its tensors cover the rest of the file
// exactly.
absl::StatusOr<Catalog> CatalogSafetensors(const ReadableFile& file);

struct TensorPlace {
  std::string name;
  at::ScalarType type = at::kFloat;
  std::vector<std::int64_t> shape;
  // It counts from the start of the file.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

// Does the same, for a reader that maps the file.
absl::StatusOr<std::vector<TensorPlace>> PlacesInSafetensors(
    const ReadableFile& file);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_SAFETENSORS_HEADER_H_
