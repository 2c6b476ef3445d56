#ifndef SCONCE_TRAINER_DATA_RAW_INPUTS_H_
#define SCONCE_TRAINER_DATA_RAW_INPUTS_H_

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>

#include "sconce/trainer/data/fitted_data.h"

namespace sconce {

// What an ONNX graph takes for a kind of data. Register a class whose static
// Create returns one with SCONCE_REGISTER(sconce::RawInputs, ...), for the
// config of its DataModule. Without one, the graph takes what the model does.
struct RawInputs {
  using Context = FittedData;

  // It describes the graph's inputs.
  DataSpec spec;
  at::ScalarType dtype = at::kFloat;
  // If set, it makes the model's "input" of the graph's, with LibTorch's
  // operators.
  std::function<at::Tensor(const at::Tensor&)> encode = nullptr;
  // It says what is left for the caller to do.
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  std::map<std::string, std::string> metadata = {};
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_RAW_INPUTS_H_
