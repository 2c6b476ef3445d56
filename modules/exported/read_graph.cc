#include "sconce/modules/exported/read_graph.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/checkpoint/formats/torch/exported_tensors.h"
#include "sconce/modules/exported/analyze.h"

namespace sconce::internal::exported {
namespace {

using Json = nlohmann::json;
using Kind = Argument::Kind;

constexpr int kMostNesting = 32;

// These reach files or the process, or view memory without checking its bounds.
constexpr std::string_view kForbidden[] = {"from_file",
                                           "_print",
                                           "_backward",
                                           "set_",
                                           "set_data",
                                           "_reshape_alias",
                                           "_reshape_alias_copy",
                                           "_cufft_clear_plan_cache",
                                           "_cufft_set_plan_cache_max_size"};

const std::string& Text(const Json& json) {
  return json.get_ref<const std::string&>();
}

// A union is an object with one key, such as "as_int".
std::pair<std::string_view, const Json&> Alternative(const Json& json) {
  TORCH_CHECK(json.is_object() && json.size() == 1, "an argument is malformed");
  return {json.begin().key(), json.begin().value()};
}

bool IsList(std::string_view key) { return key.ends_with('s'); }

// JSON has no infinity, so that is written as text.
double Float(const Json& json) {
  if (!json.is_string()) return json.get<double>();
  double number = 0;
  TORCH_CHECK(absl::SimpleAtod(Text(json), &number), "a number is malformed");
  return number;
}

c10::IValue Constant(std::string_view key, const Json& json) {
  if (key == "as_none") return {};
  if (key == "as_int") return json.get<std::int64_t>();
  if (key == "as_float") return Float(json);
  if (key == "as_bool") return json.get<bool>();
  if (key == "as_string") return Text(json);
  if (key == "as_complex")
    return c10::complex<double>(Float(json.at("real")), Float(json.at("imag")));
  if (key == "as_layout" && json == 7) return at::kStrided;
  if (key == "as_layout" && json == 1) return at::kSparse;
  constexpr at::MemoryFormat kFormats[] = {
      at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast,
      at::MemoryFormat::ChannelsLast3d, at::MemoryFormat::Preserve};
  TORCH_CHECK(key == "as_memory_format", "an argument of the kind ", key,
              " is not supported");
  const auto index = json.get<std::size_t>() - 1;
  TORCH_CHECK(index < std::size(kFormats), "a memory format is unknown");
  return kFormats[index];
}

// Gives `argument` the type that its operator's schema has.
void SetType(Argument& argument, c10::TypePtr type, int list_size) {
  if (const auto optional = type->cast<c10::OptionalType>())
    type = optional->getElementType();
  argument.type = type;
  const auto list = type->cast<c10::ListType>();
  if (list == nullptr) return;
  // One number stands for each item of an `int[2]`.
  if (argument.kind == Kind::kValue || argument.constant.isInt())
    argument = {.kind = Kind::kList,
                .items = std::vector(std::max(list_size, 1), argument),
                .type = type};
  for (Argument& item : argument.items)
    SetType(item, list->getElementType(), 1);
}

std::optional<c10::OperatorHandle> FindOperator(std::string_view target) {
  const std::vector<std::string> parts = absl::StrSplit(target, '.');
  if (parts.size() != 3 || parts[0] != "aten" ||
      std::ranges::count(kForbidden, parts[1]) > 0)
    return std::nullopt;
  return c10::Dispatcher::singleton().findSchema(
      {"aten::" + parts[1], parts[2] == "default" ? "" : parts[2]});
}

class Reader {
 public:
  Reader(std::set<std::string>& unknown, int depth)
      : unknown_(unknown), depth_(depth) {
    TORCH_CHECK(depth <= kMostNesting, "its graphs nest more than ",
                kMostNesting, " deep");
  }

  Graph Read(const Json& json) && {
    for (const Json& input : json.at("inputs")) {
      const auto [key, content] = Alternative(input);
      TORCH_CHECK(!IsList(key), "an input is malformed");
      Define(key, content, graph_.inputs);
    }
    for (const Json& node : json.at("nodes")) AddNode(node);
    for (const Json& output : json.at("outputs"))
      graph_.outputs.push_back(ReadArgument(output));
    for (auto& [key, call] : calls_) ended_.push_back(std::move(call));
    // Inner calls come first.
    std::ranges::stable_sort(ended_, std::greater{}, &Call::depth);
    for (Call& call : ended_)
      graph_.nodes[call.last_node].ended_calls.push_back(std::move(call.call));
    if (unknown_.empty()) Analyze(graph_);
    return std::move(graph_);
  }

 private:
  struct Call {
    ModuleCall call;
    std::size_t last_node = 0;
    std::size_t depth = 0;
  };

  // Returns null for a constant.
  static const Json* NameIn(std::string_view key, const Json& content) {
    if (key == "as_tensor") return &content.at("name");
    if (key == "as_optional_tensor")
      return content.contains("as_tensor") ? &content["as_tensor"].at("name")
                                           : nullptr;
    return key.starts_with("as_sym_") && content.contains("as_name")
               ? &content["as_name"]
               : nullptr;
  }

  void Define(std::string_view key, const Json& content,
              std::vector<int>& values) {
    if (IsList(key)) {
      for (const Json& item : content)
        Define(key.substr(0, key.size() - 1), item, values);
      return;
    }
    const Json* const name = NameIn(key, content);
    values.push_back(name == nullptr
                         ? kNoValue
                         : values_[Text(*name)] = graph_.value_count++);
  }

  Argument ReadArgument(const Json& json) const {
    const auto [key, content] = Alternative(json);
    return ReadArgument(key, content);
  }

  Argument ReadArgument(std::string_view key, const Json& content) const {
    if (IsList(key)) {
      std::string_view item_key = key.substr(0, key.size() - 1);
      if (key == "as_int_lists") item_key = "as_ints";
      if (key == "as_nested_tensors") item_key = "as_tensors";
      Argument list = {.kind = Kind::kList};
      for (const Json& item : content)
        list.items.push_back(ReadArgument(item_key, item));
      return list;
    }
    if (const Json* const name = NameIn(key, content)) {
      const auto found = values_.find(Text(*name));
      TORCH_CHECK(found != values_.end(), "it reads ", Text(*name),
                  " before that is computed");
      return {.kind = Kind::kValue, .value = found->second};
    }
    if (key == "as_device") return {.kind = Kind::kDevice};
    if (key == "as_scalar_type")
      return {.kind = Kind::kDtype, .constant = ExportedScalarType(content)};
    if (key.starts_with("as_sym_") || key == "as_optional_tensor") {
      const auto [inner_key, inner] = Alternative(content);
      return {.constant = Constant(inner_key, inner)};
    }
    return {.constant = Constant(key, content)};
  }

  void ReadOperator(const Json& inputs, const c10::FunctionSchema& schema,
                    Node& node) const {
    std::map<std::string_view, const Json*> given;
    for (const Json& input : inputs)
      given[Text(input.at("name"))] = &input.at("arg");
    for (const c10::Argument& wanted : schema.arguments()) {
      const auto& fallback = wanted.default_value();
      Argument& argument = node.arguments.emplace_back();
      if (const auto found = given.extract(wanted.name())) {
        argument = ReadArgument(*found.mapped());
      } else {
        TORCH_CHECK(fallback.has_value(), node.target, " lacks its argument ",
                    wanted.name());
        argument.constant = *fallback;
      }
      SetType(argument, wanted.type(), wanted.N().value_or(1));
    }
    TORCH_CHECK(given.empty(), node.target, " has no argument ",
                given.begin()->first, " in this LibTorch");
  }

  // The operands of a region or a `cond` may come as one list.
  void ReadRegion(const Json& inputs, std::size_t settings, std::size_t graphs,
                  Node& node) {
    for (const Json& input : inputs) {
      const auto [key, content] = Alternative(input.at("arg"));
      if (key == "as_graph") {
        node.graphs.push_back(
            Reader(unknown_, depth_ + 1).Read(content.at("graph")));
        continue;
      }
      Argument argument = ReadArgument(key, content);
      if (argument.kind != Kind::kList) node.arguments.push_back(argument);
      std::ranges::move(argument.items, std::back_inserter(node.arguments));
    }
    TORCH_CHECK(node.graphs.size() == graphs &&
                    std::ranges::all_of(node.graphs,
                                        [&](const Graph& graph) {
                                          return settings +
                                                     graph.inputs.size() ==
                                                 node.arguments.size();
                                        }),
                node.target, " is malformed");
  }

  void AddNode(const Json& json) {
    Node node = {.target = std::string(
                     absl::StripPrefix(Text(json.at("target")), "torch.ops."))};
    // It asserts the example's dtype and device, which a run may change.
    if (node.target == "aten._assert_tensor_metadata.default") return;
    const Json& inputs = json.at("inputs");
    node.op = FindOperator(node.target);
    node.python = FindPythonOperator(node.target);
    if (node.op.has_value()) {
      ReadOperator(inputs, node.op->schema(), node);
    } else if (node.python != nullptr) {
      node.kind = Node::Kind::kPython;
      for (const Json& input : inputs)
        node.arguments.push_back(ReadArgument(input.at("arg")));
    } else if (node.target == "higher_order.wrap_with_set_grad_enabled") {
      node.kind = Node::Kind::kGradMode;
      ReadRegion(inputs, 1, 1, node);
    } else if (node.target == "higher_order.wrap_with_autocast") {
      node.kind = Node::Kind::kAutocast;
      ReadRegion(inputs, 4, 1, node);
    } else if (node.target == "higher_order.cond") {
      node.kind = Node::Kind::kCond;
      ReadRegion(inputs, 1, 2, node);
    } else {
      unknown_.insert(node.target);
    }
    for (const Json& output : json.at("outputs")) {
      const auto [key, content] = Alternative(output);
      Define(key, content, node.results);
    }
    NoteCalls(json.at("metadata").value("nn_module_stack", ""), node);
    NoteCustomFunction(json["metadata"].value("stack_trace", ""), node);
    graph_.nodes.push_back(std::move(node));
  }

  void NoteCustomFunction(const std::string& trace, const Node& node) {
    constexpr std::size_t kMostShown = 200;
    std::string& first = graph_.custom_function;
    for (const std::string_view line : absl::StrSplit(trace, '\n')) {
      if (first.empty() && absl::StrContains(line, ".apply("))
        first = absl::StripAsciiWhitespace(line).substr(0, kMostShown);
    }
    for (const Graph& inner : node.graphs) {
      if (first.empty()) first = inner.custom_function;
    }
  }

  // `stack` has "KEY,PATH,CLASS" for each module, outermost first. Each call
  // has a key of its own.
  void NoteCalls(const std::string& stack, Node& node) {
    std::size_t depth = 0;
    for (const std::string_view entry : absl::StrSplit(stack, ';')) {
      const std::vector<std::string> parts = absl::StrSplit(entry, ',');
      if (parts.size() != 3 || parts[1].empty() ||
          parts[1].starts_with("_empty_nn_module_stack"))
        continue;
      node.module_path = parts[1];
      // The node around an inner graph stands for all of it.
      if (depth_ > 0) continue;
      Call& call = calls_[parts[0]];
      call.call.path = parts[1];
      call.last_node = graph_.nodes.size();
      call.depth = ++depth;
      std::ranges::copy_if(node.results, std::back_inserter(call.call.results),
                           [](int value) { return value != kNoValue; });
    }
  }

  std::set<std::string>& unknown_;
  int depth_;
  Graph graph_;
  absl::flat_hash_map<std::string, int> values_;
  std::map<std::string, Call> calls_;
  std::vector<Call> ended_;
};

}  // namespace

Graph ReadGraph(const Json& graph) {
  std::set<std::string> unknown;
  Graph read = Reader(unknown, 0).Read(graph);
  TORCH_CHECK(
      unknown.empty(),
      "it uses operators that this LibTorch lacks or that are not allowed: ",
      absl::StrJoin(unknown, ", "));
  return read;
}

}  // namespace sconce::internal::exported
