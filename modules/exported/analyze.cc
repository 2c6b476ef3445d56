#include "sconce/modules/exported/analyze.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <numeric>
#include <string_view>

#include "absl/strings/match.h"

namespace sconce::internal::exported {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

void FollowOperator(const c10::FunctionSchema& schema, Node& node,
                    std::vector<int>& owners) {
  const bool returns_alias = !schema.returns().empty() &&
                             schema.returns().front().alias_info() != nullptr;
  bool is_first = true;
  for (std::size_t i = 0; i < node.arguments.size(); ++i) {
    const c10::AliasInfo* const alias = schema.arguments()[i].alias_info();
    if (alias == nullptr) continue;
    ForEachValue(node.arguments[i], [&](int value) {
      if (alias->isWrite() && node.target != "aten.detach_.default")
        node.writes.push_back(owners[value]);
      if (!returns_alias || !is_first) return;
      is_first = false;
      for (const int result : node.results) {
        if (result != kNoValue) owners[result] = owners[value];
      }
    });
  }
}

void FollowRegion(Node& node, Graph& outer) {
  for (const Graph& inner : node.graphs) {
    outer.needs_strides = outer.needs_strides || inner.needs_strides;
    const std::size_t first = node.arguments.size() - inner.inputs.size();
    for (std::size_t i = 0; i < inner.inputs.size(); ++i) {
      if (!inner.writes_input[i]) continue;
      ForEachValue(node.arguments[first + i], [&](int value) {
        node.writes.push_back(outer.owners[value]);
      });
    }
  }
}

// Returns for each value the last node that reads it, or else the one that
// makes it.
std::vector<int> LastUses(const Graph& graph) {
  std::vector<int> last(graph.value_count);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const auto use = [&](int value) {
      if (value != kNoValue) last[value] = i;
    };
    for (const Argument& argument : graph.nodes[i].arguments)
      ForEachValue(argument, use);
    std::ranges::for_each(graph.nodes[i].results, use);
  }
  const auto keep = [&](int value) {
    if (value != kNoValue) last[value] = kForever;
  };
  for (const Argument& output : graph.outputs) ForEachValue(output, keep);
  std::ranges::for_each(graph.inputs, keep);
  return last;
}

// Whether it gives a view or a copy depends on its input's strides.
bool MayCopy(std::string_view target) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"aten.view.", "aten.view_as.",
                                              "aten.reshape", "aten.flatten.",
                                              "aten.contiguous."},
      [&](std::string_view start) { return target.starts_with(start); });
}

// Kernels here may give other strides than the example had. A copy then does
// for a view, unless a later write must show through both.
void RelaxViews(Graph& graph, const std::vector<int>& last_uses,
                const std::vector<int>& last_writes) {
  const auto relax = [](Node& node, const char* name) {
    node.op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
  };
  // For each owner, the last use of the values so far that have its memory.
  std::vector<int> used_until = last_uses;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    Node& node = graph.nodes[i];
    if (absl::StrContains(node.target, "stride") ||
        absl::StrContains(node.target, "storage_offset"))
      graph.needs_strides = true;
    for (const int result : node.results) {
      if (result == kNoValue) continue;
      const int owner = graph.owners[result];
      if (MayCopy(node.target) && last_writes[owner] > i &&
          used_until[owner] > i) {
        graph.needs_strides = true;
      } else if (node.target == "aten.view.default" ||
                 node.target == "aten._unsafe_view.default") {
        relax(node, "aten::reshape");
      } else if (node.target == "aten.view_as.default") {
        relax(node, "aten::reshape_as");
      }
      used_until[owner] = std::max(used_until[owner], last_uses[result]);
    }
  }
}

// Returns how many of a node's first arguments `flow` passes through.
std::size_t Conducting(const Node& node, Flow flow) {
  const std::string_view target = node.target;
  if (target.starts_with("aten.sym_") || target.starts_with("aten.new_") ||
      absl::StrContains(target, "_like."))
    return 0;
  if (flow == Flow::kValues) return node.arguments.size();
  const bool stops = target.starts_with("aten.detach") ||
                     node.kind == Node::Kind::kCond ||
                     node.kind == Node::Kind::kGradMode;
  if (stops) return 0;
  return absl::StrContains(target, "_as.") ? 1 : node.arguments.size();
}

}  // namespace

void Analyze(Graph& graph) {
  graph.owners.resize(graph.value_count);
  std::iota(graph.owners.begin(), graph.owners.end(), 0);
  std::vector<int> last_writes(graph.value_count, -1);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    Node& node = graph.nodes[i];
    if (node.op.has_value())
      FollowOperator(node.op->schema(), node, graph.owners);
    FollowRegion(node, graph);
    for (const int owner : node.writes) last_writes[owner] = i;
  }
  for (const int input : graph.inputs)
    graph.writes_input.push_back(input != kNoValue && last_writes[input] >= 0);

  const std::vector<int> last_uses = LastUses(graph);
  for (int value = 0; value < graph.value_count; ++value) {
    if (last_uses[value] != kForever)
      graph.nodes[last_uses[value]].dying.push_back(value);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (ModuleCall& call : graph.nodes[i].ended_calls)
      std::erase_if(call.results,
                    [&](int value) { return last_uses[value] <= i; });
  }
  RelaxViews(graph, last_uses, last_writes);
}

std::vector<bool> InputsBehind(const Graph& graph,
                               std::span<const Argument> outputs, Flow flow) {
  std::vector<bool> needed(graph.value_count);
  std::vector<bool> needed_memory(graph.value_count);
  const auto need = [&](int value) {
    needed[value] = needed_memory[graph.owners[value]] = true;
  };
  for (const Argument& output : outputs) ForEachValue(output, need);
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    if (std::ranges::none_of(
            node.results,
            [&](int value) { return value != kNoValue && needed[value]; }) &&
        std::ranges::none_of(node.writes,
                             [&](int owner) { return needed_memory[owner]; }))
      continue;
    for (const Argument& argument :
         std::span(node.arguments).first(Conducting(node, flow)))
      ForEachValue(argument, need);
  }
  std::vector<bool> behind;
  behind.reserve(graph.inputs.size());
  for (const int input : graph.inputs)
    behind.push_back(input != kNoValue && needed[input]);
  return behind;
}

}  // namespace sconce::internal::exported
