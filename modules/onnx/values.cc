#include "sconce/modules/onnx/values.h"

#include <functional>
#include <string_view>
#include <utility>

namespace sconce::internal::to_onnx {
namespace {

std::size_t HashOf(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  return std::hash<std::string_view>()(
      {static_cast<const char*>(storage.data()), storage.nbytes()});
}

Value Like(const at::Tensor& tensor, bool depends_on_input) {
  return {.dtype = tensor.scalar_type(),
          .shape = tensor.sizes().vec(),
          .depends_on_input = depends_on_input};
}

}  // namespace

Values::Values(Trace& trace, const TensorDict& weights) : trace_(trace) {
  for (const auto& [name, tensor] : weights)
    weights_.emplace(tensor.unsafeGetTensorImpl(), name);
}

bool Values::IsMade(const at::Tensor& tensor) const {
  const auto found = known_.find(tensor.unsafeGetTensorImpl());
  if (found == known_.end()) return false;
  const std::optional<std::size_t>& hash = found->second.memory->hash;
  return !hash.has_value() || *hash == HashOf(tensor);
}

int Values::Read(const at::Tensor& tensor, const std::string& place) {
  if (!IsMade(tensor)) {
    const auto weight = weights_.find(tensor.unsafeGetTensorImpl());
    Value value = Like(tensor, /*depends_on_input=*/false);
    value.is_weight = weight != weights_.end();
    value.origin = value.is_weight ? weight->second : place;
    // Other memory may be reused before the trace is read.
    value.constant = value.is_weight ? tensor : tensor.clone();
    return Adopt(tensor, std::move(value),
                 /*is_hashed=*/weight == weights_.end());
  }
  Known& known = known_.at(tensor.unsafeGetTensorImpl());
  if (known.whole != known.memory->whole) {
    known.whole = known.memory->whole;
    known.value = Replay(known.steps, known.whole);
  }
  return known.value;
}

int Values::Make(const at::Tensor& tensor, bool depends_on_input) {
  return Adopt(tensor, Like(tensor, depends_on_input), /*is_hashed=*/true);
}

int Values::View(const at::Tensor& tensor, const at::Tensor& base,
                 std::size_t result) {
  Known known = known_.at(base.unsafeGetTensorImpl());
  known.tensor = decltype(known.tensor)(tensor.getIntrusivePtr());
  known.steps.push_back({trace_.calls.size() - 1, result});
  known.value = Add(Like(tensor, trace_.values[known.whole].depends_on_input));
  return known_.insert_or_assign(tensor.unsafeGetTensorImpl(), std::move(known))
      .first->second.value;
}

int Values::Write(const at::Tensor& tensor, bool depends_on_input) {
  Known& known = known_.at(tensor.unsafeGetTensorImpl());
  Memory& memory = *known.memory;
  known.value = Add(Like(tensor, depends_on_input));
  if (known.steps.empty()) {
    memory.whole = known.value;
  } else {
    const Value before = trace_.values[memory.whole];
    const int positions = Replay(
        known.steps, AddCall(kPositions, {memory.whole},
                             {.dtype = at::kLong, .shape = before.shape}));
    memory.whole = AddCall(
        kPut, {memory.whole, positions, known.value},
        {.dtype = before.dtype,
         .shape = before.shape,
         .depends_on_input = depends_on_input || before.depends_on_input});
  }
  known.whole = memory.whole;
  memory.hash = HashOf(tensor);
  return known.value;
}

void Values::Preserve(const at::Tensor& tensor) {
  at::Tensor& constant =
      trace_.values[known_.at(tensor.unsafeGetTensorImpl()).memory->whole]
          .constant;
  if (constant.defined()) constant = constant.clone();
}

int Values::Add(Value value) {
  trace_.values.push_back(std::move(value));
  return static_cast<int>(trace_.values.size()) - 1;
}

int Values::Adopt(const at::Tensor& tensor, Value value, bool is_hashed) {
  const int number = Add(std::move(value));
  const auto memory = std::make_shared<Memory>(number);
  if (is_hashed) memory->hash = HashOf(tensor);
  known_.insert_or_assign(
      tensor.unsafeGetTensorImpl(),
      Known{.tensor = decltype(Known::tensor)(tensor.getIntrusivePtr()),
            .memory = memory,
            .value = number,
            .whole = number});
  return number;
}

int Values::Replay(const std::vector<Step>& steps, int value) {
  for (const Step& step : steps) {
    Call call = trace_.calls[step.call];
    call.arguments[0].values = {value};
    for (int& result : call.results) {
      result = Add({.dtype = trace_.values[value].dtype,
                    .shape = trace_.values[result].shape,
                    .depends_on_input = trace_.values[value].depends_on_input});
    }
    value = call.results[step.result];
    trace_.calls.push_back(std::move(call));
  }
  return value;
}

int Values::AddCall(const char* name, const std::vector<int>& arguments,
                    Value result) {
  Call call = {.name = name,
               .results = {Add(std::move(result))},
               .place = trace_.calls.back().place};
  for (const int argument : arguments)
    call.arguments.push_back({.values = {argument}});
  return trace_.calls.emplace_back(std::move(call)).results[0];
}

}  // namespace sconce::internal::to_onnx
