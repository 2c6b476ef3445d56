// Records the ATen operators that one pass runs, as calls that change no value
// in place.

#ifndef SCONCE_MODULES_ONNX_TRACE_H_
#define SCONCE_MODULES_ONNX_TRACE_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <torch/nn/module.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/base/tensor_dict.h"

namespace sconce::internal::to_onnx {

// It stands for None in a list of tensors.
inline constexpr int kNone = -1;

// A write to a view becomes these two calls. The first numbers the elements of
// its argument. The second takes a tensor, some of those numbers, and the
// values to put there.
inline constexpr char kPositions[] = "sconce::positions";
inline constexpr char kPut[] = "sconce::put";

struct Value {
  at::ScalarType dtype = at::kFloat;
  std::vector<std::int64_t> shape;
  bool depends_on_input = false;
  // It is set for what no call makes, such as a weight.
  at::Tensor constant;
  // It is the weight's name, or for another constant where it first appeared.
  std::string origin;
  bool is_weight = false;
};

struct Argument {
  // It is None for tensors, which are in `values`.
  c10::IValue plain;
  std::vector<int> values;
};

struct Call {
  // It is such as "add", for `add` and `add_` and all their overloads.
  std::string name;
  // It is null for kPositions and kPut.
  const c10::FunctionSchema* schema = nullptr;
  std::vector<Argument> arguments;
  std::vector<int> results;
  // It is such as "aten::add in layer1.0", for messages.
  std::string place;
};

struct Trace {
  // The inputs come first, in their order.
  std::vector<Value> values;
  std::vector<Call> calls;
  std::vector<std::pair<std::string, int>> outputs;
  // It says where the pass first let the inputs' values decide what it does, if
  // it did.
  std::string data_dependence;
};

// Runs `pass` on `inputs`. An operator that `is_mapped` refuses is recorded as
// the operators that it calls, if it is made of others.
Trace Record(torch::nn::Module& model, const TensorDict& inputs,
             absl::FunctionRef<TensorDict(const TensorDict&)> pass,
             bool (*is_mapped)(std::string_view name));

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_TRACE_H_
