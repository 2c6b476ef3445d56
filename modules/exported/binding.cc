#include "sconce/modules/exported/binding.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/modules/exported/analyze.h"

namespace sconce::internal::exported {
namespace {

constexpr std::string_view kTargetNames[] = {"target", "targets", "label",
                                             "labels", "y"};

std::string Names(const std::vector<Port>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* text, const Port& port) {
    *text += port.name;
  });
}

const Port* Find(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

std::string EntryFor(const Port& port, bool is_first,
                     const ExportedConfig& config, const DataSpec& data) {
  if (const auto given = config.inputs().find(port.name);
      given != config.inputs().end())
    return given->second;
  if (port.name == "input" ||
      std::ranges::count(data.extra_inputs, port.name) > 0)
    return port.name;
  if (std::ranges::count(kTargetNames, port.name) == 0)
    return is_first ? "input" : port.name;
  TORCH_CHECK(port.name != "labels" || data.vocabulary_size == 0 ||
                  data.has_labelled_tokens(),
              "inputs: the data's \"target\" holds each next token, but a "
              "causal model of Transformers shifts its labels itself; "
              "set inputs { key: \"labels\" value: \"input\" } for such a "
              "model, or value: \"target\" for another");
  return "target";
}

void CheckHead(const Port& head, const DataSpec& data) {
  const bool has_tokens = data.vocabulary_size > 0;
  const std::size_t axis = has_tokens ? head.shape.size() - 1 : 1;
  const std::int64_t width =
      axis < head.shape.size() && axis > 0 ? head.shape[axis].size : 1;
  if (!data.target_names.empty()) {
    TORCH_CHECK(head.shape.size() <= 2 &&
                    std::cmp_equal(width, data.target_names.size()),
                "the result ", head.name,
                " must have one value for each of the data's ",
                data.target_names.size(), " targets, but has ", width);
    return;
  }
  const std::int64_t classes =
      data.num_classes > 0 ? data.num_classes : data.vocabulary_size;
  TORCH_CHECK(width >= classes, "the result ", head.name, " has ", width,
              " logits, but the data has ", classes, " classes");
  if (width > classes && data.num_classes > 0) {
    LOG(WARNING) << "The exported model has " << width
                 << " logits, but the data has " << classes
                 << " classes, so it can predict one that does not exist";
  }
}

// A result that may be a loss is never used, or passed over, on a guess.
std::string LossOf(const Program& program, const ExportedConfig& config,
                   const Binding& binding) {
  if (config.has_loss_output())
    return config.loss_output().empty()
               ? ""
               : ChooseOutput(program, config.loss_output(), /*scalar=*/true);
  std::string loss = ChooseOutput(program, "loss", /*scalar=*/true);
  const bool may_be_whole =
      binding.head.empty() || std::ranges::count(binding.entries, "target") > 0;
  if (loss == "loss" || (!loss.empty() && may_be_whole &&
                         Find(program.outputs, "loss") == nullptr))
    return loss;
  for (const Port& port : program.outputs) {
    TORCH_CHECK(port.name != "loss" &&
                    (!port.shape.empty() || !at::isFloatingType(port.dtype)),
                "loss_output: the result ", port.name,
                " may be a loss or a part of one; name the scalar that is the "
                "whole loss, or set it to \"\" for model.loss alone");
  }
  return "";
}

}  // namespace

Binding Binding::Of(const Program& program, const ExportedConfig& config,
                    const DataSpec& data) {
  Binding binding;
  for (const Port& port : program.inputs) {
    CheckBatchIsDynamic(port);
    binding.entries.push_back(
        EntryFor(port, binding.entries.empty(), config, data));
  }
  binding.head =
      ChooseOutput(program, config.has_output() ? config.output() : "logits",
                   /*scalar=*/false);
  binding.loss = LossOf(program, config, binding);
  TORCH_CHECK(
      !binding.head.empty() || !binding.loss.empty(),
      "output: must name the logits or the prediction among the results: ",
      Names(program.outputs));
  if (binding.loss.empty())
    CheckHead(*Find(program.outputs, binding.head), data);

  for (const Port& output : program.outputs) {
    const std::vector<bool> behind = InputsBehind(
        program.graph, {&program.graph.outputs[output.position], 1},
        Flow::kValues);
    bool needs_target = false;
    for (std::size_t i = 0; i < program.inputs.size(); ++i)
      needs_target = needs_target || (binding.entries[i] == "target" &&
                                      behind[program.inputs[i].position]);
    if (!needs_target && !output.shape.empty() && output.shape[0].is_dynamic)
      binding.predictions.push_back(output.name);
  }
  return binding;
}

TensorDict Binding::Inputs(const Program& program,
                           const TensorDict& batch) const {
  TensorDict inputs;
  std::map<std::string, std::int64_t> symbols;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Port& port = program.inputs[i];
    const at::Tensor* const entry = batch.Find(entries[i]);
    if (entry == nullptr && entries[i] == "target") continue;
    TORCH_CHECK(entry != nullptr, "the model takes ", port.name,
                ", but the batch has no \"", entries[i], "\", only ",
                absl::StrJoin(batch.names(), ", "),
                "; choose one in model.inputs");
    TORCH_CHECK(!entry->is_floating_point() ||
                    !at::isIntegralType(port.dtype, /*includeBool=*/false) ||
                    absl::StrContains(port.name, "mask"),
                "the model takes integers as ", port.name,
                ", but the batch's \"", entries[i], "\" holds floats");
    inputs.Set(port.name, *entry);
    for (std::size_t axis = 0;
         axis < std::min(port.shape.size(), entry->sizes().size()); ++axis)
      symbols[port.shape[axis].symbol] = entry->sizes()[axis];
  }
  for (const Port& port : program.inputs) {
    if (inputs.contains(port.name)) continue;
    TORCH_CHECK(
        !inputs.empty(),
        "the batch has no \"target\", which is all that the model takes");
    const at::Tensor& other = inputs.begin()->second;
    std::vector<std::int64_t> shape;
    shape.reserve(port.shape.size());
    for (const Dimension& dimension : port.shape)
      shape.push_back(!dimension.symbol.empty() &&
                              symbols.contains(dimension.symbol)
                          ? symbols[dimension.symbol]
                          : dimension.size);
    shape[0] = other.size(0);
    inputs.Set(port.name, at::zeros(shape, other.options().dtype(port.dtype)));
  }
  return inputs;
}

}  // namespace sconce::internal::exported
