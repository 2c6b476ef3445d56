#include "sconce/modules/onnx/convert.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/modules/onnx/operation.h"
#include "sconce/modules/onnx/sizes.h"

namespace sconce::internal::to_onnx {
namespace {

const Mappings& AllMappings() {
  static const Mappings& all = *[] {
    auto* const mappings = new Mappings();
    for (const auto add : {MapElementwise, MapReductions, MapShapes,
                           MapIndexing, MapImageLayers, MapSequenceLayers})
      add(*mappings);
    return mappings;
  }();
  return all;
}

bool AreAlike(const Call& a, const Call& b) {
  const auto is_alike = [](const Argument& x, const Argument& y) {
    return x.values == y.values && x.plain.isNone() == y.plain.isNone() &&
           (!x.plain.isString() || x.plain == y.plain);
  };
  return a.name == b.name && a.schema == b.schema && a.results == b.results &&
         std::ranges::equal(a.arguments, b.arguments, is_alike);
}

void CheckAlike(const Trace& a, const Trace& b) {
  const auto [ours, theirs] = std::ranges::mismatch(a.calls, b.calls, AreAlike);
  const auto has_same_form = [&](int value) {
    return a.values[value].dtype == b.values[value].dtype &&
           a.values[value].shape.size() == b.values[value].shape.size();
  };
  const auto first = std::find_if(a.calls.begin(), ours, [&](const Call& call) {
    return !std::ranges::all_of(call.results, has_same_form);
  });
  if (first == a.calls.end() && theirs == b.calls.end() &&
      a.outputs == b.outputs)
    return;
  std::string place =
      theirs != b.calls.end() ? theirs->place : "the model's results";
  if (first != a.calls.end()) place = first->place;
  throw VariesWithSize(place +
                       ": the pass runs other operators here for other inputs, "
                       "as a loop or a branch does");
}

bool AreEqual(const at::Tensor& a, const at::Tensor& b) {
  if (!b.defined() || a.sizes() != b.sizes() ||
      a.scalar_type() != b.scalar_type())
    return false;
  return a.is_same(b) || a.numel() == 0 ||
         std::memcmp(a.contiguous().const_data_ptr(),
                     b.contiguous().const_data_ptr(), a.nbytes()) == 0;
}

class Converter {
 public:
  explicit Converter(std::span<const Trace> traces)
      : traces_(traces), first_(traces[0]), sizes_(graph_) {}

  Graph Run(const std::vector<std::string>& inputs) && {
    for (const std::string& name : inputs) graph_.Reserve(name);
    for (const auto& [name, value] : first_.outputs) graph_.Reserve(name);
    for (int value = 0; value < std::ssize(inputs); ++value)
      AddInput(inputs[value], value);
    const std::vector<bool> is_needed = NeededCalls();
    for (std::size_t call = 0; call < is_needed.size(); ++call) {
      if (is_needed[call]) AddCall(call);
    }
    for (const auto& [name, value] : first_.outputs) {
      TORCH_CHECK(std::ranges::count(inputs, name) == 0,
                  "an input and an output are both named ", name);
      graph_.Op("Identity", {WireOf(value)});
      graph_.proto().mutable_node()->rbegin()->set_output(0, name);
      Describe(name, value, *graph_.proto().add_output());
    }
    graph_.Prune();
    return std::move(graph_);
  }

 private:
  Observed SizeOf(int value, std::size_t axis) const {
    Observed size;
    for (const Trace& trace : traces_)
      size.push_back(trace.values[value].shape[axis]);
    return size;
  }

  void Define(int value, const Wire& wire) {
    wires_[value] = wire;
    for (std::size_t axis = 0; axis < first_.values[value].shape.size(); ++axis)
      sizes_.Offer(wire, static_cast<std::int64_t>(axis), SizeOf(value, axis));
  }

  void Describe(const std::string& name, int value,
                onnx::ValueInfoProto& info) {
    info.set_name(name);
    onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
    type.set_elem_type(OnnxType(first_.values[value].dtype));
    onnx::TensorShapeProto& shape = *type.mutable_shape();
    for (std::size_t axis = 0; axis < first_.values[value].shape.size();
         ++axis) {
      const Observed size = SizeOf(value, axis);
      if (IsFixed(size)) {
        shape.add_dim()->set_dim_value(size[0]);
        continue;
      }
      std::string symbol = symbols_.empty() ? "batch" : "length";
      if (symbols_.size() > 1) symbol = absl::StrCat(name, "_", axis);
      shape.add_dim()->set_dim_param(
          symbols_.emplace(size, symbol).first->second);
    }
  }

  void AddInput(const std::string& name, int value) {
    Describe(name, value, *graph_.proto().add_input());
    Wire wire = {name, first_.values[value].dtype};
    // No trace shows what the model does with a longer sequence, so the graph
    // refuses one.
    if (first_.values[value].shape.size() > 1 && !IsFixed(SizeOf(value, 1)) &&
        limited_.insert(SizeOf(value, 1)).second) {
      const std::int64_t most = std::ranges::max(SizeOf(value, 1));
      const Wire length = graph_.Op(
          "Gather", {graph_.List(AxesFrom(0, most + 1)), graph_.Size(wire, 1)});
      graph_.proto().mutable_node()->rbegin()->set_name(
          absl::StrCat("the length of ", name, " must be at most ", most));
      const Wire zero = graph_.List({0});
      wire = graph_.Op("Slice", {wire, zero, length, graph_.List({1})});
    }
    Define(value, wire);
  }

  std::vector<bool> NeededCalls() const {
    std::vector<bool> is_read(first_.values.size());
    for (const auto& [name, value] : first_.outputs) is_read[value] = true;
    std::vector<bool> is_needed(first_.calls.size());
    for (std::size_t i = is_needed.size(); i-- > 0;) {
      const Call& call = first_.calls[i];
      is_needed[i] = std::ranges::any_of(
          call.results, [&](int value) { return is_read[value]; });
      for (const Argument& argument : call.arguments) {
        for (const int value : argument.values) {
          if (is_needed[i] && value != kNone) is_read[value] = true;
        }
      }
    }
    return is_needed;
  }

  void AddCall(std::size_t index) {
    const Call& call = first_.calls[index];
    const Mapping* const mapping = AllMappings().Find(call.name);
    TORCH_CHECK(mapping != nullptr, call.place,
                ": this operator has no ONNX mapping");
    std::vector<Wire> results;
    try {
      results =
          (*mapping)(Operation(traces_, index, graph_, sizes_,
                               [this](int value) { return WireOf(value); }),
                     graph_);
    } catch (const VariesWithSize& error) {
      throw VariesWithSize(absl::StrCat(call.place, ": ", error.what()));
    } catch (const c10::Error& error) {
      TORCH_CHECK(false, call.place, ": ", error.msg());
    }
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      const int value = call.results[i];
      if (i < results.size()) {
        Define(value, graph_.Cast(results[i], first_.values[value].dtype));
      } else {
        unmapped_[value] = call.place;
      }
    }
  }

  Wire WireOf(int value) {
    if (const auto found = wires_.find(value); found != wires_.end())
      return found->second;
    const Value& own = first_.values[value];
    TORCH_CHECK(own.constant.defined(), "a further result of ",
                unmapped_.at(value), " has no ONNX mapping");
    const auto agrees = [&](const Trace& trace) {
      return AreEqual(own.constant, trace.values[value].constant);
    };
    if (std::ranges::all_of(traces_, agrees))
      return wires_[value] =
                 graph_.Constant(own.constant, own.is_weight ? own.origin : "");
    if (const std::optional<Wire> number = AsSize(value))
      return wires_[value] = *number;
    throw VariesWithSize(
        own.is_weight
            ? "the pass changes " + own.origin
            : absl::StrCat(
                  "a tensor first seen at ", own.origin,
                  " differs from pass to pass, so it is random, or made "
                  "by an operator without an ONNX mapping, or written without "
                  "an operator"));
  }

  // A size reaches some operators as a tensor.
  std::optional<Wire> AsSize(int value) {
    Observed number;
    for (const Trace& trace : traces_) {
      const Value& held = trace.values[value];
      if (held.is_weight || !held.constant.defined() ||
          held.constant.numel() != 1 || held.constant.is_complex() ||
          held.constant.to(at::kDouble).frac().item<double>() != 0)
        return std::nullopt;
      number.push_back(held.constant.item<std::int64_t>());
    }
    const std::optional<Wire> found = sizes_.Find(number);
    if (!found.has_value()) return std::nullopt;
    const Value& own = first_.values[value];
    return graph_.Cast(graph_.Op("Reshape", {*found, graph_.List(own.shape)}),
                       own.dtype);
  }

  std::span<const Trace> traces_;
  const Trace& first_;
  Graph graph_;
  Sizes sizes_;
  std::map<int, Wire> wires_;
  std::map<int, std::string> unmapped_;
  std::map<Observed, std::string> symbols_;
  std::set<Observed> limited_;
};

}  // namespace

bool IsMapped(std::string_view name) {
  return AllMappings().Find(name) != nullptr;
}

Graph Convert(std::span<const Trace> traces,
              const std::vector<std::string>& inputs) {
  for (const Trace& trace : traces) {
    TORCH_CHECK(trace.data_dependence.empty(), trace.data_dependence,
                ": the inputs' values decide what runs or how large a tensor "
                "is, which a recorded graph cannot follow");
  }
  for (const Trace& trace : traces) CheckAlike(traces[0], trace);
  return Converter(traces).Run(inputs);
}

}  // namespace sconce::internal::to_onnx
