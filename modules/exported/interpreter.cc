#include "sconce/modules/exported/interpreter.h"

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>
#include <torch/nn/modules/batchnorm.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "sconce/modules/kernels/epilogue.h"
#include "sconce/modules/tree/running_module.h"

namespace sconce::internal::exported {
namespace {

using c10::IValue;
using Stack = std::vector<IValue>;

// Makes the conversions that Python makes when it calls an operator.
IValue Converted(IValue value, const c10::TypePtr& type) {
  if (!value.isScalar() || type == nullptr) return value;
  if (type->kind() == c10::TypeKind::TensorType)
    return at::native::wrapped_scalar_tensor(value.toScalar());
  if (type->kind() == c10::TypeKind::FloatType)
    return value.toScalar().toDouble();
  if (type->kind() == c10::TypeKind::BoolType) return value.toScalar().toBool();
  return value;
}

// A momentum of none asks for the plain mean over the batches.
void TakeOptions(const torch::nn::BatchNorm2dImpl& norm, Stack& stack) {
  constexpr std::size_t kMomentum = 6;
  constexpr std::size_t kEpsilon = 7;
  const at::Tensor& input = stack[0].toTensor();
  // Python checks this before it calls the operator.
  TORCH_CHECK(
      !norm.is_training() || input.numel() != input.size(1),
      "Expected more than 1 value per channel when training, got input size ",
      input.sizes());
  const auto& momentum = norm.options.momentum();
  stack[kMomentum] =
      momentum.has_value()
          ? *momentum
          : 1 / norm.num_batches_tracked.clamp_min(1).item<double>();
  stack[kEpsilon] = norm.options.eps();
}

using kernels::Epilogue;

// Returns the activation that `next` is, if it alone sees this batch norm's
// result.
std::optional<Epilogue::Activation> ActivationAfter(const Node& node,
                                                    const Node& next) {
  const auto is_tapped = [](const ModuleCall& call) {
    return call.tap_point != nullptr && !call.tap_point->idle();
  };
  if (node.target != "aten.batch_norm.default" || next.arguments.size() != 1 ||
      node.results != std::vector{next.arguments[0].value} ||
      std::ranges::count(next.dying, node.results[0]) == 0 ||
      std::ranges::any_of(node.ended_calls, is_tapped))
    return std::nullopt;
  if (next.target == "aten.relu.default" || next.target == "aten.relu_.default")
    return Epilogue::Activation::kRelu;
  if (next.target == "aten.silu.default" || next.target == "aten.silu_.default")
    return Epilogue::Activation::kSilu;
  return std::nullopt;
}

class Frame {
 public:
  Frame(const Graph& graph, const Placement& placement)
      : graph_(graph), placement_(placement), values_(graph.value_count) {}

  Stack Run(Stack inputs) && {
    for (std::size_t i = 0; i < graph_.inputs.size(); ++i)
      Store(graph_.inputs[i], std::move(inputs.at(i)));
    Stack stack;
    bool is_done = false;
    for (const Node& node : graph_.nodes) {
      stack.clear();
      for (const Argument& argument : node.arguments)
        stack.push_back(Load(argument));
      try {
        const RunningModule running(
            node.module != nullptr ? node.module : RunningModule::current());
        // An activation that its batch norm has done passes its argument on.
        is_done = !is_done && CallWithNext(node, stack);
        StoreResults(node, stack);
      } catch (c10::Error& error) {
        TORCH_RETHROW(error, "in ", node.target,
                      node.module_path.empty() ? "" : " of ", node.module_path);
      }
      for (const ModuleCall& call : node.ended_calls) {
        if (call.tap_point != nullptr && !call.tap_point->idle()) Tap(call);
      }
      for (const int value : node.dying) values_[value] = IValue();
    }
    stack.clear();
    for (const Argument& output : graph_.outputs) stack.push_back(Load(output));
    return stack;
  }

 private:
  IValue Load(const Argument& argument) const {
    switch (argument.kind) {
      case Argument::Kind::kConstant:
        return Converted(argument.constant, argument.type);
      case Argument::Kind::kValue:
        return Converted(values_[argument.value], argument.type);
      case Argument::Kind::kDevice:
        return placement_.device;
      case Argument::Kind::kDtype:
        return argument.constant.toScalarType() == placement_.exported_dtype
                   ? IValue(placement_.dtype)
                   : argument.constant;
      case Argument::Kind::kList:
        break;
    }
    const bool is_typed = argument.type != nullptr &&
                          argument.type->kind() == c10::TypeKind::ListType;
    c10::impl::GenericList list(is_typed ? argument.type->containedType(0)
                                         : c10::AnyType::get());
    list.reserve(argument.items.size());
    for (const Argument& item : argument.items) list.push_back(Load(item));
    return list;
  }

  void Store(int value, IValue content) {
    if (value != kNoValue) values_[value] = std::move(content);
  }

  void StoreResults(const Node& node, Stack& stack) {
    std::size_t count = 0;
    const auto store = [&](IValue content) {
      if (count < node.results.size())
        Store(node.results[count], std::move(content));
      ++count;
    };
    for (IValue& result : stack) {
      if (!result.isList()) {
        store(std::move(result));
        continue;
      }
      for (const IValue& item : result.toListRef()) store(item);
    }
    // An operator without a result may be written as giving None.
    TORCH_CHECK(count == node.results.size() || stack.empty(), "it gave ",
                count, " results, where the example gave ",
                node.results.size());
  }

  // Returns whether it has done the next node's work too.
  bool CallWithNext(const Node& node, Stack& stack) const {
    std::optional<Epilogue> epilogue;
    if (&node != &graph_.nodes.back()) {
      if (const auto activation = ActivationAfter(node, *(&node + 1)))
        epilogue.emplace(*activation);
    }
    Call(node, stack);
    return epilogue.has_value() && epilogue->is_done();
  }

  // Replaces the arguments in `stack` with the results.
  void Call(const Node& node, Stack& stack) const {
    if (node.op.has_value()) {
      CallOperator(node, *node.op, stack);
      // A factory without a dtype makes float32, which products refuse beside
      // float64.
      if (placement_.dtype == at::kDouble &&
          FindArgument(node, "pin_memory").has_value() && stack[0].isTensor() &&
          stack[0].toTensor().scalar_type() == at::kFloat)
        stack[0] = stack[0].toTensor().to(at::kDouble);
    } else if (node.kind == Node::Kind::kPython) {
      stack = {node.python(stack)};
    } else if (node.kind == Node::Kind::kGradMode) {
      const at::AutoGradMode mode(stack[0].toBool());
      CallGraph(node.graphs[0], stack);
    } else if (node.kind == Node::Kind::kAutocast) {
      CallUnderAutocast(node, stack);
    } else {
      const bool is_true = stack[0].isTensor()
                               ? stack[0].toTensor().is_nonzero()
                               : stack[0].toScalar().toBool();
      CallGraph(node.graphs[is_true ? 0 : 1], stack);
    }
  }

  static void CallOperator(const Node& node, const c10::OperatorHandle& op,
                           Stack& stack) {
    if (node.batch_norm != nullptr) TakeOptions(*node.batch_norm, stack);
    if (node.mode_owner != nullptr && !node.mode_owner->is_training()) {
      if (!node.mode_argument.has_value()) {
        stack.resize(
            1);  // It works in place, so its result is its first argument.
        return;
      }
      IValue& mode = stack[*node.mode_argument];
      mode = mode.isBool() ? IValue(false) : IValue(0.0);
    }
    const bool is_adapted = node.linear != nullptr && node.linear->adapter;
    const at::Tensor input =
        is_adapted ? stack[node.linear_input].toTensor() : at::Tensor();
    op.callBoxed(stack);
    if (is_adapted)
      stack[0] = stack[0].toTensor() + node.linear->adapter(input);
  }

  void CallGraph(const Graph& graph, Stack& stack) const {
    stack.erase(stack.begin(), stack.end() - std::ssize(graph.inputs));
    stack = RunGraph(graph, std::move(stack), placement_);
  }

  // The settings are those of torch.autocast: a kind of device, a type, and
  // whether it is on.
  void CallUnderAutocast(const Node& node, Stack& stack) const {
    namespace autocast = at::autocast;
    const at::DeviceType device = placement_.device.type();
    autocast::increment_nesting();
    const absl::Cleanup restore =
        [device, was_on = autocast::is_autocast_enabled(device),
         type = autocast::get_autocast_dtype(device)] {
          if (autocast::decrement_nesting() == 0) autocast::clear_cache();
          autocast::set_autocast_enabled(device, was_on);
          autocast::set_autocast_dtype(device, type);
        };
    const IValue& type = node.arguments[1].constant;
    if (!type.isNone())
      autocast::set_autocast_dtype(device, type.toScalarType());
    autocast::set_autocast_enabled(device, stack[2].toBool());
    CallGraph(node.graphs[0], stack);
  }

  void Tap(const ModuleCall& call) {
    std::vector<int> values;
    std::vector<at::Tensor> tensors;
    for (const int value : call.results) {
      if (!values_[value].isTensor()) continue;
      values.push_back(value);
      tensors.push_back(values_[value].toTensor());
    }
    if (tensors.size() == 1) {
      call.tap_point->Pass(tensors[0]);
    } else {
      call.tap_point->Pass(tensors);
    }
    for (std::size_t i = 0; i < values.size(); ++i)
      values_[values[i]] = tensors[i];
  }

  const Graph& graph_;
  const Placement& placement_;
  Stack values_;
};

}  // namespace

Stack RunGraph(const Graph& graph, Stack inputs, const Placement& placement) {
  return Frame(graph, placement).Run(std::move(inputs));
}

}  // namespace sconce::internal::exported
