#include "sconce/modules/exported/module_tree.h"

#include <torch/nn/modules/batchnorm.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/modules/exported/modes.h"
#include "sconce/modules/tree/tree.h"

namespace sconce::internal::exported {
namespace {

namespace nn = torch::nn;

constexpr int kMostNesting = 64;
constexpr std::string_view kLinear = "aten.linear.default";

std::pair<std::string, std::string> ParentAndName(const std::string& path) {
  const std::size_t dot = path.rfind('.');
  if (dot == std::string::npos) return {"", path};
  return {path.substr(0, dot), path.substr(dot + 1)};
}

// Finds the tensor of a program that an argument is.
class StateIndex {
 public:
  explicit StateIndex(Program& program) {
    for (State& state : program.state)
      by_value_[program.graph.inputs[state.position]] = &state;
  }

  // Returns null if it is none.
  State* Find(const Node& node, const char* argument) const {
    const auto position = FindArgument(node, argument);
    if (!position.has_value() ||
        node.arguments[*position].kind != Argument::Kind::kValue)
      return nullptr;
    const auto found = by_value_.find(node.arguments[*position].value);
    return found == by_value_.end() ? nullptr : found->second;
  }

 private:
  std::map<int, State*> by_value_;
};

// Returns the path of the linear layer that `node` runs, or nothing. GPT-2's
// layers call addmm.
std::string LinearOf(const Node& node, const StateIndex& index) {
  if (node.target != kLinear && node.target != "aten.addmm.default") return "";
  const State* const weight =
      index.Find(node, node.target == kLinear ? "weight" : "mat2");
  if (weight == nullptr || weight->kind != State::Kind::kParameter ||
      weight->tensor.dim() != 2)
    return "";
  return weight->name == node.module_path + ".weight" ? node.module_path : "";
}

// Each parameter gets memory of its own, which would silently untie two
// different views of one.
void CheckNoOverlap(const Program& program) {
  std::vector<const State*> dense;
  for (const State& state : program.state) {
    if (state.requires_grad && state.tensor.numel() > 0 &&
        state.tensor.is_non_overlapping_and_dense())
      dense.push_back(&state);
  }
  const auto start = [](const State* state) {
    return reinterpret_cast<std::uintptr_t>(state->tensor.const_data_ptr());
  };
  std::ranges::sort(dense, {}, start);
  for (std::size_t i = 1; i < dense.size(); ++i) {
    const State* const before = dense[i - 1];
    TORCH_CHECK(
        start(before) + before->tensor.nbytes() <= start(dense[i]) ||
            ViewIdentity(before->tensor) == ViewIdentity(dense[i]->tensor),
        before->name, " and ", dense[i]->name,
        " are different views of one memory; keep one parameter, and take the "
        "view in forward");
  }
}

class Builder {
 public:
  Builder(Module& root, Program& training)
      : training_(training), index_(training) {
    modules_[""] = &root;
    for (State& state : training.state) by_name_[state.name] = &state;
  }

  void Build(Program* evaluation) {
    const bool keeps_strides =
        training_.graph.needs_strides ||
        (evaluation != nullptr && evaluation->graph.needs_strides);
    for (const Node& node : training_.graph.nodes) {
      if (node.target == "aten.batch_norm.default") PrepareBatchNorm(node);
      PrepareLinear(node);
      const State* const weight = index_.Find(node, "weight");
      if (!keeps_strides && node.target.starts_with("aten.conv2d.") &&
          weight != nullptr && weight->tensor.dim() == 4)
        channels_last_.insert(ViewIdentity(weight->tensor));
    }
    for (const std::string& path : training_.modules) ModuleAt(path);
    // An identity is an address, so no tensor of the archive may be freed
    // meanwhile.
    const std::vector<State> originals = training_.state;
    for (State& state : training_.state) Register(state);
    BindModes(training_.graph, /*is_outermost=*/true);
    BindTaps(training_.graph);
    BindModules(training_);
    if (evaluation == nullptr) return;
    for (State& state : evaluation->state) Share(state);
    BindTaps(evaluation->graph);
    BindModules(*evaluation);
  }

 private:
  // A stock module in its place lets freezing, SWA and surgery treat it as any
  // other batch norm.
  void PrepareBatchNorm(const Node& node) {
    const State* const mean = index_.Find(node, "running_mean");
    const auto mode = ModeArgument(node);
    if (mean == nullptr || !mode.has_value() ||
        !node.arguments[*mode].constant.toScalar().toBool())
      return;
    const c10::IValue& momentum = node.arguments[*mode + 1].constant;
    const c10::IValue& epsilon = node.arguments[*mode + 2].constant;
    const std::string path = ParentAndName(mean->name).first;
    if (path.empty() || norms_.contains(path) || !momentum.isDouble() ||
        !epsilon.isDouble())
      return;
    const nn::BatchNorm2d norm(nn::BatchNorm2dOptions(mean->tensor.numel())
                                   .affine(by_name_.contains(path + ".weight"))
                                   .momentum(momentum.toDouble())
                                   .eps(epsilon.toDouble()));
    auto own = norm->named_parameters();
    own.update(norm->named_buffers());
    // It must hold just what the Python module did, and share none of that with
    // another norm.
    const auto first = by_name_.lower_bound(path + ".");
    if (!std::cmp_equal(std::distance(first, by_name_.lower_bound(path + "/")),
                        own.size()))
      return;
    for (const auto& tensor : own) {
      const auto found = by_name_.find(JoinPath(path, tensor.key()));
      if (found == by_name_.end() || !found->second->is_in_state_dict() ||
          tensors_.contains(ViewIdentity(found->second->tensor)))
        return;
    }
    for (const auto& tensor : own) {
      const State& state = *by_name_.at(JoinPath(path, tensor.key()));
      tensor->set_requires_grad(false);
      tensor->set_data(state.tensor.clone());
      tensor->set_requires_grad(state.requires_grad);
      tensors_[ViewIdentity(state.tensor)] = *tensor;
    }
    norms_[path] = norm.ptr();
  }

  void PrepareLinear(const Node& node) {
    const std::string path = LinearOf(node, index_);
    if (path.empty() || linears_.contains(path)) return;
    linears_[path] = std::make_shared<GraphLinear>();
    linears_[path]->inputs_first = node.target != kLinear;
  }

  void BindModules(Program& program) {
    const StateIndex index(program);
    for (Node& node : program.graph.nodes) {
      if (modules_.contains(node.module_path))
        node.module = modules_[node.module_path];
      const auto linear = linears_.find(LinearOf(node, index));
      if (linear == linears_.end()) continue;
      node.linear = linear->second.get();
      node.linear_input = node.target == kLinear ? 0 : 1;
    }
  }

  nn::Module& ModuleAt(const std::string& path) {
    if (const auto found = modules_.find(path); found != modules_.end())
      return *found->second;
    TORCH_CHECK(std::ranges::count(path, '.') < kMostNesting,
                "its modules nest more than ", kMostNesting, " deep");
    const auto [parent, name] = ParentAndName(path);
    std::shared_ptr<nn::Module> module = std::make_shared<Module>();
    if (linears_.contains(path)) module = linears_[path];
    if (norms_.contains(path)) module = norms_[path];
    return *(modules_[path] =
                 ModuleAt(parent).register_module(name, module).get());
  }

  void Register(State& state) {
    const std::string identity = ViewIdentity(state.tensor);
    // Empty tensors have no address to tell them apart.
    at::Tensor& tied =
        tensors_[state.tensor.numel() == 0 ? state.name : identity];
    if (!tied.defined()) {
      tied = state.tensor.clone(channels_last_.contains(identity)
                                    ? at::MemoryFormat::ChannelsLast
                                    : at::MemoryFormat::Preserve);
    }
    state.tensor = tied;
    const auto [path, name] = ParentAndName(state.name);
    if (!state.is_in_state_dict() || norms_.contains(path)) return;
    if (state.kind == State::Kind::kParameter) {
      ModuleAt(path).register_parameter(name, tied, state.requires_grad);
    } else {
      ModuleAt(path).register_buffer(name, tied);
    }
  }

  void Share(State& state) const {
    // Constants are numbered anew in each graph.
    if (state.kind == State::Kind::kConstant) return;
    const auto found = by_name_.find(state.name);
    TORCH_CHECK(found != by_name_.end() &&
                    found->second->tensor.sizes() == state.tensor.sizes(),
                "eval_path is of another model than path, which has no ",
                state.name, " of the shape ", state.tensor.sizes());
    state.tensor = found->second->tensor;
  }

  void BindModes(Graph& graph, bool is_outermost) {
    for (Node& node : graph.nodes) {
      for (Graph& inner : node.graphs) BindModes(inner, /*is_outermost=*/false);
      const State* const counter =
          is_outermost ? index_.Find(node, "self") : nullptr;
      const State* const mean =
          is_outermost ? index_.Find(node, "running_mean") : nullptr;
      node.mode_argument = ModeArgument(node);
      if (CountsBatches(node, counter)) {
        node.mode_owner = &ModuleAt(ParentAndName(counter->name).first);
      } else if (node.mode_argument.has_value()) {
        node.mode_owner =
            &ModuleAt(mean != nullptr ? ParentAndName(mean->name).first
                                      : node.module_path);
        if (node.target == "aten.batch_norm.default")
          node.batch_norm = node.mode_owner->as<nn::BatchNorm2d>();
      }
    }
  }

  void BindTaps(Graph& graph) {
    for (Node& node : graph.nodes) {
      for (ModuleCall& call : node.ended_calls) {
        const auto [parent, name] = ParentAndName(call.path);
        if (!modules_.contains(call.path)) continue;
        ModuleRecords* const records = RecordsOf(modules_.at(parent));
        if (records == nullptr) continue;
        std::shared_ptr<TapPoint>& point = records->tap_points[name];
        if (point == nullptr) point = std::make_shared<TapPoint>();
        call.tap_point = point;
      }
    }
  }

  Program& training_;
  StateIndex index_;
  std::map<std::string, State*> by_name_;
  std::map<std::string, nn::Module*> modules_;
  std::map<std::string, std::shared_ptr<nn::Module>> norms_;
  std::map<std::string, std::shared_ptr<GraphLinear>> linears_;
  // These go by the identity of a tensor in the archive, which tied tensors
  // share.
  std::map<std::string, at::Tensor> tensors_;
  std::set<std::string> channels_last_;
};

}  // namespace

void BuildModuleTree(Module& root, Program& training, Program* evaluation) {
  CheckNoOverlap(training);
  Builder(root, training).Build(evaluation);
}

}  // namespace sconce::internal::exported
