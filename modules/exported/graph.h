// A graph of torch.export, with its operators resolved and its values numbered.

#ifndef SCONCE_MODULES_EXPORTED_GRAPH_H_
#define SCONCE_MODULES_EXPORTED_GRAPH_H_

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/adapters/graph_linear.h"
#include "sconce/modules/exported/python_operators.h"
#include "sconce/modules/tap.h"

namespace torch::nn {
class Module;
class BatchNorm2dImpl;
}  // namespace torch::nn

namespace sconce::internal::exported {

// Stands for an input or a result that has no name.
inline constexpr int kNoValue = -1;

struct Argument {
  enum class Kind : std::uint8_t { kConstant, kValue, kList, kDevice, kDtype };

  Kind kind = Kind::kConstant;
  // For kDtype, it is the type that the graph names.
  c10::IValue constant;
  int value = kNoValue;
  std::vector<Argument> items;
  // What the operator's schema asks for, without any "optional". Null without a
  // schema.
  c10::TypePtr type;
};

// One call of a Python module, which ends at a node.
struct ModuleCall {
  std::string path;
  // What the call made that is read after it.
  std::vector<int> results;
  std::shared_ptr<const TapPoint> tap_point;
};

struct Graph;

struct Node {
  enum class Kind : std::uint8_t {
    kOperator,
    kPython,
    kGradMode,
    kAutocast,
    kCond
  };

  Kind kind = Kind::kOperator;
  // A name such as "aten.linear.default".
  std::string target;
  // The path of the innermost module that ran it.
  std::string module_path;
  std::optional<c10::OperatorHandle> op;
  PythonOperator python = nullptr;
  // An operator has one for each argument of its schema. Another node's end
  // with its graphs' inputs.
  std::vector<Argument> arguments;
  std::vector<Graph> graphs;
  // A list counts as its items.
  std::vector<int> results;
  std::vector<ModuleCall> ended_calls;

  // Analyze fills in these two: the owners of the memory that it changes, and
  // the values that nothing reads after it.
  std::vector<int> writes;
  std::vector<int> dying;

  // While this module is in eval mode, the argument `mode_argument` is off. A
  // node without one is then skipped.
  const torch::nn::Module* mode_owner = nullptr;
  std::optional<std::size_t> mode_argument;
  // If set, a batch norm takes its momentum and epsilon from it.
  const torch::nn::BatchNorm2dImpl* batch_norm = nullptr;
  // The module at `module_path`, if there is one.
  const torch::nn::Module* module = nullptr;
  // If set, the node multiplies its argument `linear_input` by this layer's
  // weight.
  const GraphLinear* linear = nullptr;
  std::size_t linear_input = 0;
};

struct Graph {
  int value_count = 0;
  std::vector<int> inputs;
  std::vector<Node> nodes;
  std::vector<Argument> outputs;
  // The first line of Python that seems to call an autograd.Function, whose
  // `backward` no graph holds.
  std::string custom_function;

  // Analyze fills in the rest. For each value, this is the first value with its
  // memory.
  std::vector<int> owners;
  // For each input, whether the graph changes it in place.
  std::vector<bool> writes_input;
  // Whether its result could change with the strides of its tensors.
  bool needs_strides = false;
};

// Calls `visit` with each value that `argument` reads.
template <typename Visit>
void ForEachValue(const Argument& argument, const Visit& visit) {
  if (argument.kind == Argument::Kind::kValue) visit(argument.value);
  for (const Argument& item : argument.items) ForEachValue(item, visit);
}

// Returns the position of an operator's argument, if it has one of that name.
inline std::optional<std::size_t> FindArgument(const Node& node,
                                               const char* name) {
  if (!node.op.has_value()) return std::nullopt;
  return node.op->schema().argumentIndexWithName(name);
}

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_GRAPH_H_
