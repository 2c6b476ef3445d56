#include "sconce/modules/onnx/trace.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/onnx/values.h"
#include "sconce/modules/tree/running_module.h"

namespace sconce::internal::to_onnx {
namespace {

// An undefined tensor stands for each None in a list.
std::vector<at::Tensor> TensorsIn(const c10::IValue& value) {
  if (value.isTensor())
    return value.toTensor().defined() ? std::vector{value.toTensor()}
                                      : std::vector<at::Tensor>();
  std::vector<at::Tensor> tensors;
  if (!value.isList()) return tensors;
  for (const c10::IValue& item : value.toListRef()) {
    if (item.isTensor() || item.isNone())
      tensors.push_back(item.isNone() ? at::Tensor() : item.toTensor());
  }
  return tensors;
}

std::string NameOf(const c10::FunctionSchema& schema) {
  std::string_view name = absl::StripPrefix(schema.name(), "aten::");
  if (!name.ends_with("__")) absl::ConsumeSuffix(&name, "_");
  return std::string(name);
}

bool IsMadeOfOthers(const c10::OperatorHandle& op) {
  return !op.hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
         (op.hasKernelForDispatchKey(
              c10::DispatchKey::CompositeImplicitAutograd) ||
          op.hasKernelForDispatchKey(
              c10::DispatchKey::CompositeExplicitAutograd));
}

bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

class Recorder {
 public:
  Recorder(Trace& trace, torch::nn::Module& model,
           bool (*is_mapped)(std::string_view))
      : trace_(trace), values_(trace, StateDict(model)), is_mapped_(is_mapped) {
    for (const NamedModule& named : FindModules(model, "*"))
      paths_.emplace(named.module, named.path);
  }

  Values& values() { return values_; }

  void Start(const at::RecordFunction& function) {
    const bool is_inside_call = !open_.empty() && !open_.back().is_opened_up;
    Open& open = open_.emplace_back();
    const auto name = function.operator_name();
    if (is_inside_call) return;
    open.is_opened_up = true;
    if (name.has_value())
      open.op = c10::Dispatcher::singleton().findSchema(*name);
    if (!open.op.has_value()) return;
    const c10::FunctionSchema& schema = open.op->schema();
    open.call = {.name = NameOf(schema), .schema = &schema, .place = Place()};
    open.is_mapped =
        is_mapped_(open.call.name) &&
        std::ranges::none_of(schema.arguments(), &c10::Argument::is_out);
    open.is_opened_up = !open.is_mapped && IsMadeOfOthers(*open.op);
    for (std::size_t i = 0; i < schema.arguments().size(); ++i)
      AddArgument(open, function.inputs().at(i),
                  IsWritten(schema.arguments()[i]));
    if (open.depends_on_input && trace_.data_dependence.empty() &&
        ReadsData(open))
      trace_.data_dependence = open.call.place;
  }

  void End(const at::RecordFunction& function) {
    Open open = std::move(open_.back());
    open_.pop_back();
    if (!open.op.has_value()) return;
    std::vector<at::Tensor> results;
    for (const c10::IValue& output : function.outputs())
      std::ranges::copy(TensorsIn(output), std::back_inserter(results));
    std::erase_if(results,
                  [](const at::Tensor& result) { return !result.defined(); });
    const auto is_made = [&](const at::Tensor& result) {
      return values_.IsMade(result);
    };
    if (results.empty() ||
        (open.is_opened_up && std::ranges::all_of(results, is_made)))
      return;
    if (open.is_mapped || open.depends_on_input) {
      AddResults(open, results);
    } else {
      // What has no mapping can still be a constant.
      for (const at::Tensor& result : results)
        values_.Read(result, open.call.place);
    }
  }

 private:
  // An operator that has started, and not ended.
  struct Open {
    // It is unset for what is not recorded.
    std::optional<c10::OperatorHandle> op;
    bool is_mapped = false;
    // Whether the operators that it calls are recorded in its place.
    bool is_opened_up = false;
    bool depends_on_input = false;
    Call call;
    at::Tensor first;
    std::vector<at::Tensor> written;
  };

  // It names the operator that the model itself called.
  std::string Place() const {
    const auto outer = std::ranges::find_if(
        open_, [](const Open& one) { return one.op.has_value(); });
    const auto path = paths_.find(RunningModule::current());
    std::string where = path != paths_.end() && !path->second.empty()
                            ? path->second
                            : "the model";
    // A module that no Child holds is known only by its weights.
    if (where == "the model" && !last_weight_.empty())
      where += ", after its use of " + last_weight_;
    return absl::StrCat(outer->op->schema().name(), " in ", where);
  }

  void AddArgument(Open& open, const c10::IValue& given, bool is_written) {
    const std::vector<at::Tensor> tensors = TensorsIn(given);
    Argument& argument = open.call.arguments.emplace_back();
    if (tensors.empty() && !given.isTensor()) argument.plain = given;
    if (open.call.arguments.size() == 1 && !tensors.empty())
      open.first = tensors[0];
    for (const at::Tensor& tensor : tensors) {
      argument.values.push_back(
          tensor.defined() ? values_.Read(tensor, open.call.place) : kNone);
      if (!tensor.defined()) continue;
      const Value& value = trace_.values[argument.values.back()];
      // The likes of zeros_like take only a shape.
      open.depends_on_input |= value.depends_on_input &&
                               !open.call.name.ends_with("_like") &&
                               !open.call.name.starts_with("new_");
      if (value.is_weight) last_weight_ = value.origin;
      if (!is_written) continue;
      values_.Preserve(tensor);
      open.written.push_back(tensor);
    }
  }

  // Whether it hands values to the caller, as a number or as the size of its
  // result.
  bool ReadsData(const Open& open) const {
    if (open.op->hasTag(at::Tag::data_dependent_output)) return true;
    if (!open.op->hasTag(at::Tag::dynamic_output_shape)) return false;
    if (!open.is_mapped) return true;
    if (open.call.name == "one_hot")
      return open.call.arguments[1].plain.toInt() < 0;
    return std::ranges::any_of(
        open.call.arguments.back().values, [&](int value) {
          return value != kNone &&
                 at::elementSize(trace_.values[value].dtype) == 1;
        });
  }

  void AddResults(Open& open, const std::vector<at::Tensor>& results) {
    const std::size_t index = trace_.calls.size();
    const bool is_view =
        open.written.empty() || open.op->hasTag(at::Tag::inplace_view);
    if (!open.is_mapped) open.call.name.clear();
    trace_.calls.push_back(open.call);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const at::Tensor& result = results[i];
      int value = 0;
      if (is_view && open.first.defined() && result.is_alias_of(open.first)) {
        value = values_.View(result, open.first, i);
      } else if (std::ranges::any_of(open.written, [&](const auto& one) {
                   return one.is_same(result);
                 })) {
        value = values_.Write(result, open.depends_on_input);
      } else {
        // Memory that is used again could already hold what is about to be
        // written to it.
        if (open.call.name.starts_with("empty") && result.numel() > 0)
          std::memset(result.storage().mutable_data(), 0x5a,
                      result.storage().nbytes());
        value = values_.Make(result, open.depends_on_input);
      }
      trace_.calls[index].results.push_back(value);
    }
  }

  Trace& trace_;
  Values values_;
  bool (*is_mapped_)(std::string_view);
  std::map<const torch::nn::Module*, std::string> paths_;
  std::vector<Open> open_;
  std::string last_weight_;
};

// LibTorch's observers are plain functions, and it drops what they throw.
struct Recording {
  Recorder recorder;
  absl::Status status;
};
thread_local Recording* recording = nullptr;

void Observe(void (Recorder::*event)(const at::RecordFunction&),
             const at::RecordFunction& function) {
  if (recording == nullptr || !recording->status.ok()) return;
  const at::DisableRecordFunctionGuard unobserved;
  recording->status =
      CatchAsStatus([&] { (recording->recorder.*event)(function); });
}

}  // namespace

Trace Record(torch::nn::Module& model, const TensorDict& inputs,
             absl::FunctionRef<TensorDict(const TensorDict&)> pass,
             bool (*is_mapped)(std::string_view name)) {
  Trace trace;
  Recording own = {.recorder = Recorder(trace, model, is_mapped)};
  Values& values = own.recorder.values();
  for (const auto& [name, input] : inputs)
    values.Make(input, /*depends_on_input=*/true);
  TensorDict outputs;
  {
    const auto start = [](const at::RecordFunction& function)
        -> std::unique_ptr<at::ObserverContext> {
      Observe(&Recorder::Start, function);
      return nullptr;
    };
    const auto end = [](const at::RecordFunction& function,
                        at::ObserverContext* /*context*/) {
      Observe(&Recorder::End, function);
    };
    recording = &own;
    const absl::Cleanup stop = [handle = at::addThreadLocalCallback(
                                    at::RecordFunctionCallback(start, end)
                                        .needsInputs(true)
                                        .needsOutputs(true)
                                        .scopes({at::RecordScope::FUNCTION}))] {
      at::removeCallback(handle);
      recording = nullptr;
    };
    outputs = pass(inputs);
  }
  OrThrow(own.status);
  for (const auto& [name, output] : outputs) {
    if (output.defined())
      trace.outputs.emplace_back(name,
                                 values.Read(output, "the result " + name));
  }
  return trace;
}

}  // namespace sconce::internal::to_onnx
