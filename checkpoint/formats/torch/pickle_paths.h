#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_PATHS_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_PATHS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/torch/pickle.h"

namespace sconce {

struct PicklePath {
  // The name is the keys and indices that lead to the value, joined by dots.
  std::string name;
  const PickleValue* value;
};

// Returns every path, in order and without cycles, to a value that `is_wanted`.
// It goes through dictionaries and lists, and through a pickled torch.nn.Module
// as its `state_dict` would. Other objects are left closed. Refuses a pickle
// that shares its parts so much that the paths are out of proportion to its
// size.
absl::StatusOr<std::vector<PicklePath>> FindPaths(
    const Pickle& pickle,
    absl::FunctionRef<bool(const PickleValue&)> is_wanted);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_PATHS_H_
