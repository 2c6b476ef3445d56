#include "sconce/modules/exported/modes.h"

#include <map>

#include "absl/strings/str_cat.h"

namespace sconce::internal::exported {
namespace {

std::string Describe(const Node& node) {
  return absl::StrCat(node.target, node.module_path.empty() ? "" : " in ",
                      node.module_path);
}

// Each member describes the first such thing in a program, or is empty.
struct Findings {
  std::string flag_on;
  std::string flag_off;
  std::string unswitchable;
};

void Note(std::string& finding, const std::string& what) {
  if (finding.empty()) finding = what;
}

void Search(const Graph& graph, Findings& findings) {
  for (const Node& node : graph.nodes) {
    for (const Graph& inner : node.graphs) Search(inner, findings);
    if (const auto mode = ModeArgument(node)) {
      const c10::IValue& setting = node.arguments[*mode].constant;
      // A dropout rate of 0 tells nothing of the mode.
      if (setting.toScalar().toBool()) {
        Note(findings.flag_on, Describe(node));
      } else if (setting.isBool()) {
        Note(findings.flag_off, Describe(node));
      }
    } else if (node.op.has_value() &&
               node.op->hasTag(at::Tag::nondeterministic_seeded)) {
      Note(findings.unswitchable, Describe(node) + " draws random numbers");
    }
  }
}

Findings Examine(const Program& program) {
  Findings findings;
  Search(program.graph, findings);
  std::map<int, const State*> state;
  for (const State& one : program.state) {
    state[program.graph.inputs[one.position]] = &one;
    if (one.update.has_value())
      Note(findings.unswitchable, "the graph changes " + one.name);
  }
  for (const Node& node : program.graph.nodes) {
    for (const int owner : node.writes) {
      const auto found = state.find(owner);
      if (found == state.end() || ModeArgument(node).has_value() ||
          CountsBatches(node, found->second))
        continue;
      Note(findings.unswitchable,
           Describe(node) + " changes " + found->second->name);
    }
  }
  return findings;
}

}  // namespace

std::optional<std::size_t> ModeArgument(const Node& node) {
  // Without running statistics, a norm uses the batch's in both modes.
  const auto statistics = FindArgument(node, "running_mean");
  if (statistics.has_value()
          ? node.arguments[*statistics].kind != Argument::Kind::kValue
          : node.target.ends_with(".no_stats"))
    return std::nullopt;
  for (const char* const name :
       {"train", "training", "use_input_stats", "dropout_p"}) {
    const auto position = FindArgument(node, name);
    if (position.has_value() && node.arguments[*position].constant.isScalar())
      return position;
  }
  return std::nullopt;
}

bool CountsBatches(const Node& node, const State* state) {
  return state != nullptr && node.target == "aten.add_.Tensor" &&
         state->name.ends_with("num_batches_tracked");
}

void CheckServesBothModes(const Program& program) {
  const Findings findings = Examine(program);
  TORCH_CHECK(
      findings.unswitchable.empty(),
      "it cannot be switched to evaluation, because ", findings.unswitchable,
      "; export the model after eval() too, and name that file in eval_path");
  TORCH_CHECK(findings.flag_off.empty() || !findings.flag_on.empty(),
              "it was exported in eval mode, so ", findings.flag_off,
              " would not train as in PyTorch; export it after train(), or to "
              "keep it so, name it in eval_path too");
}

void CheckEvaluates(const Program& program) {
  const Findings findings = Examine(program);
  TORCH_CHECK(findings.flag_on.empty() || !findings.flag_off.empty(),
              "it was exported in training mode, as ", findings.flag_on,
              " shows; export it after eval()");
}

}  // namespace sconce::internal::exported
