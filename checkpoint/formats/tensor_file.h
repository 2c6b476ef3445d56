#ifndef SCONCE_CHECKPOINT_FORMATS_TENSOR_FILE_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSOR_FILE_H_

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <map>
#include <optional>
#include <string>

#include "sconce/base/tensor_dict.h"

namespace sconce {

// This is what a file of tensors holds, in any format.
struct TensorFile {
  TensorDict tensors;
  // "epoch" and "step", where present, hold decimal integers.
  std::map<std::string, std::string> metadata;
};

struct ReadOptions {
  // Reads only the tensors whose names start with this, such as "encoder.", and
  // removes it from their names.
  std::string prefix;
  // The tensors go here. If it is unset they go to the CPU, wherever they were.
  std::optional<at::Device> device;
  // The floating tensors take this type. The others keep theirs.
  std::optional<at::ScalarType> dtype;
  // Makes ReadWeights give every tensor of the file, an optimizer's too, and
  // leave wrappers such as "state_dict." and "module." in the names.
  bool verbatim = false;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSOR_FILE_H_
