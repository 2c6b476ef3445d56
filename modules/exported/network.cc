#include "sconce/modules/exported/network.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/exported/modes.h"
#include "sconce/modules/exported/module_tree.h"

namespace sconce::internal::exported {
namespace {

std::string ShapeOf(const Port& port) {
  const auto write = [](std::string* text, const Dimension& dimension) {
    absl::StrAppend(
        text, dimension.is_dynamic ? "any" : absl::StrCat(dimension.size));
  };
  return absl::StrCat("[", absl::StrJoin(port.shape, ", ", write), "]");
}

// `symbols` has the sizes that earlier inputs gave.
void CheckShape(const Port& port, const at::Tensor& tensor,
                std::map<std::string, std::int64_t>& symbols) {
  bool fits = std::cmp_equal(tensor.dim(), port.shape.size());
  for (std::size_t i = 0; fits && i < port.shape.size(); ++i) {
    const Dimension& wanted = port.shape[i];
    const std::int64_t size = tensor.sizes()[i];
    fits = wanted.is_dynamic || size == wanted.size;
    if (wanted.symbol.empty()) continue;
    TORCH_CHECK(size <= wanted.max, "dimension ", i, " of ", port.name, " is ",
                size, ", but was exported for at most ", wanted.max);
    TORCH_CHECK(size >= wanted.min || wanted.min <= kLeastProven, "dimension ",
                i, " of ", port.name, " is ", size,
                ", but was exported for at least ", wanted.min);
    const std::int64_t same =
        symbols.emplace(wanted.symbol, size).first->second;
    TORCH_CHECK(size == same, "dimension ", i, " of ", port.name, " is ", size,
                ", but was exported as equal to another, which is ", same);
  }
  TORCH_CHECK(fits, port.name, " was exported with the shape ", ShapeOf(port),
              ", but is given ", tensor.sizes());
}

bool Changes(const Program& program, const State& state) {
  return state.update.has_value() || program.graph.writes_input[state.position];
}

}  // namespace

Network::Network(Program training, std::optional<Program> evaluation)
    : training_(std::move(training)), evaluation_(std::move(evaluation)) {
  if (evaluation_.has_value()) {
    InContext("eval_path", [&] { CheckEvaluates(*evaluation_); });
  } else {
    InContext("path", [&] { CheckServesBothModes(training_); });
  }
  BuildModuleTree(*this, training_,
                  evaluation_.has_value() ? &*evaluation_ : nullptr);
  placement_.exported_dtype = placement_.dtype = dtype();
}

TensorDict Network::Run(const TensorDict& inputs) {
  const Program& now = program();
  std::vector<c10::IValue> values(now.graph.inputs.size());
  // The backward pass may need a tensor as it was before its update.
  for (const State& state : now.state)
    values[state.position] =
        state.update.has_value() ? state.tensor.clone() : state.tensor;
  std::map<std::string, std::int64_t> symbols;
  for (const Port& port : now.inputs) {
    const at::Tensor& given = inputs.at(port.name);
    CheckShape(port, given, symbols);
    const at::Tensor input =
        given.to(port.dtype == placement_.exported_dtype ? placement_.dtype
                                                         : port.dtype);
    // A batch may be a view of its data set.
    if (now.graph.writes_input[port.position]) {
      values[port.position] = input.clone(at::MemoryFormat::Contiguous);
    } else {
      values[port.position] =
          now.graph.needs_strides ? input.contiguous() : input;
    }
  }
  const std::vector<c10::IValue> results =
      RunGraph(now.graph, std::move(values), placement_);
  for (const State& state : now.state) {
    if (state.update.has_value())
      state.tensor.detach().copy_(results[*state.update].toTensor().detach());
  }
  TensorDict outputs;
  for (const Port& port : now.outputs)
    outputs.Set(port.name, results[port.position].toTensor());
  return outputs;
}

void Network::DeclareState(StateRegistry& state) {
  for (State& one : training_.state) {
    if (!one.is_in_state_dict() && Changes(training_, one))
      state.Add(one.name, &one.tensor);
  }
}

void Network::OnInit() {
  placement_.device = device();
  const at::ScalarType former_dtype = std::exchange(placement_.dtype, dtype());
  const auto place = [&](const Program& program) {
    for (const State& state : program.state) {
      if (state.is_in_state_dict()) continue;
      const at::Tensor& tensor = state.tensor;
      tensor.set_data(tensor.to(device(), tensor.scalar_type() == former_dtype
                                              ? dtype()
                                              : tensor.scalar_type()));
    }
  };
  place(training_);
  if (evaluation_.has_value()) place(*evaluation_);
}

}  // namespace sconce::internal::exported
