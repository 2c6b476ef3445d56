// These functions read how `torch.save` pickles tensors and their storage.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLED_TENSOR_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLED_TENSOR_H_

#include <c10/core/ScalarType.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/torch/pickle.h"

namespace sconce {

// Sconce keeps metadata in this attribute of the saved OrderedDict, so that
// `load_state_dict` does not see it.
inline constexpr std::string_view kPickledMetadataAttribute = "sconce_metadata";

struct PickledStorage {
  std::string key;
  at::ScalarType type = at::kByte;
  std::int64_t bytes = 0;
  // Before PyTorch 0.4 a storage could be a view, this many elements in.
  std::int64_t view_offset = 0;
};

// This view has been checked to lie within its storage.
struct PickledTensor {
  PickledStorage storage;
  at::ScalarType type = at::kByte;
  std::int64_t offset = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  bool is_conjugated = false;
  bool is_negated = false;
};

// No size, stride or offset may be negative.
bool LiesWithinStorage(const PickledTensor& tensor);

bool IsPickledStorage(const PickleValue& value);
// `value` must be IsPickledStorage.
absl::StatusOr<PickledStorage> ParseStorage(const PickleValue& value);

// Returns whether it is a tensor of any kind, a Parameter or subclass too.
bool IsPickledTensor(const PickleValue& value);
// Gives Unimplemented for a kind that is not a plain array, such as sparse.
absl::StatusOr<PickledTensor> ParseTensor(const PickleValue& value);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLED_TENSOR_H_
