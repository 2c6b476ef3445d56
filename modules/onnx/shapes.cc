// Maps the operators that make tensors, and those that rearrange them.

#include <algorithm>
#include <limits>

#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

Wire Reshape(const Operation& op, Graph& g) {
  TORCH_CHECK(op.dtype() == op.value().dtype || !op.has("dtype"),
              "ONNX cannot reinterpret bytes");
  std::vector<Observed> sizes = op.ResultSizes();
  const bool is_empty = std::ranges::count(op.result().shape, 0) > 0;
  // One size that varies needs no formula.
  if (std::ranges::count(sizes, false, IsFixed) == 1 && !is_empty)
    *std::ranges::find(sizes, false, IsFixed) = {-1};
  return g.Op("Reshape", {op.In(), op.ListOf(sizes)},
              {{"allowzero", is_empty ? 1 : 0}});
}

Wire Filled(const Operation& op, Graph& g, const Wire& value) {
  return g.Op("Expand", {value, op.ResultShape()});
}

Wire Arange(const Operation& op, Graph& g) {
  const at::ScalarType dtype =
      at::isFloatingType(op.dtype()) ? at::kDouble : at::kLong;
  return g.Op("Range",
              {op.has("start") ? op.In("start", dtype) : g.Number(0, dtype),
               op.In("end", dtype),
               op.has("step") ? op.In("step", dtype) : g.Number(1, dtype)});
}

Wire Join(const Operation& op, Graph& g) {
  const std::int64_t rank = std::ssize(op.result().shape);
  const std::int64_t axis = op.Axis("dim", rank);
  const std::vector<Wire> given = op.Tensors(0);
  std::vector<Wire> parts;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Wire part = g.Cast(given[i], op.dtype());
    if (op.name() == "stack") parts.push_back(g.Unsqueeze(part, {axis}));
    // PyTorch passes over an empty list beside tensors of more axes.
    if (op.name() == "cat" && std::ssize(op.value(0, i).shape) == rank)
      parts.push_back(part);
  }
  return g.Concat(parts, axis);
}

Results Split(const Operation& op, Graph& g) {
  const std::int64_t axis = op.Axis("dim");
  std::vector<Observed> sizes(op.results());
  for (std::size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = op.ResultSize(axis, i);
  return g.Node("Split", {op.In(), op.ListOf(sizes)},
                std::vector(sizes.size(), op.dtype()), {{"axis", axis}});
}

Wire Roll(const Operation& op, Graph& g) {
  TORCH_CHECK(!op.IntList("dims").empty(), "it needs dims");
  const Ints axes = op.Axes("dims");
  Wire x = op.In();
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    const Wire size = g.Size(x, axes[i]);
    const Wire from = g.Op(
        "Sub", {g.Range(size), g.Slice(op.Numbers("shifts"), 0, i, i + 1)});
    x = g.Op("Gather", {x, g.Op("Mod", {from, size})}, {{"axis", axes[i]}});
  }
  return x;
}

// PyTorch lists both ends of each axis from the last; ONNX lists all starts,
// and then all ends.
Wire Pad(const Operation& op, Graph& g) {
  const Wire given = op.Numbers(1);
  const std::int64_t count = op.ListSize(1) / 2;
  Ints axes = AxesFrom(op.rank() - count, op.rank());
  std::ranges::reverse(axes);
  const Wire pads = g.Concat(
      {g.Slice(given, 0, 0, kEnd, 2), g.Slice(given, 0, 1, kEnd, 2)}, 0);
  const at::ScalarType dtype = Computable(op.dtype());
  std::string mode = op.name().starts_with("reflection") ? "reflect" : "edge";
  if (op.has("value")) mode = "constant";
  return g.Op("Pad",
              {op.In(0, dtype), pads,
               op.has("value") ? op.In("value", dtype) : Wire(), g.List(axes)},
              {{"mode", mode}});
}

Wire Unfold(const Operation& op, Graph& g) {
  const std::int64_t axis = op.Axis("dimension");
  const Wire x = op.In();
  const Wire room = g.Op("Sub", {g.Size(x, axis), op.Numbers("size")});
  const Wire starts = g.With(
      "Mul", g.Range(g.With("Add", g.With("Div", room, op.Int("step")), 1)),
      op.Int("step"));
  const Wire positions =
      g.Op("Add", {g.Unsqueeze(starts, {1}), g.Range(op.Numbers("size"))});
  Ints order = AxesFrom(0, op.rank() + 1);
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  return g.Op("Transpose", {g.Op("Gather", {x, positions}, {{"axis", axis}})},
              {{"perm", order}});
}

void MapFactories(Mappings& m) {
  m.Add("empty empty_strided empty_like zeros zeros_like new_zeros zero",
        [](const Operation& op, Graph& g) {
          return Filled(op, g, g.Number(0, op.dtype()));
        });
  m.Add("ones ones_like new_ones", [](const Operation& op, Graph& g) {
    return Filled(op, g, g.Number(1, op.dtype()));
  });
  m.Add("full full_like new_full", [](const Operation& op, Graph& g) {
    return Filled(op, g, op.In("fill_value", op.dtype()));
  });
  m.Add("fill copy", [](const Operation& op, Graph& g) {
    return Filled(op, g, op.In(1, op.dtype()));
  });
  m.Add("scalar_tensor",
        [](const Operation& op, Graph& /*g*/) { return op.In(0, op.dtype()); });
  m.Add("arange", Arange);
}

void MapViews(Mappings& m) {
  m.Add(
      "alias clone contiguous detach lift_fresh lift_fresh_copy requires_grad "
      "resolve_conj resolve_neg to _to_copy type_as",
      [](const Operation& op, Graph& /*g*/) { return op.In(); });
  m.Add("dropout feature_dropout alpha_dropout feature_alpha_dropout",
        [](const Operation& op, Graph& /*g*/) {
          TORCH_CHECK(!op.Flag("train") || op.Real("p") == 0,
                      "it drops at random in evaluation");
          return op.In();
        });
  m.Add(
      "view _unsafe_view view_as reshape reshape_as flatten unflatten squeeze",
      Reshape);
  m.Add("unsqueeze", [](const Operation& op, Graph& g) {
    return g.Unsqueeze(op.In(), {op.Axis("dim", op.rank() + 1)});
  });
  m.Add("expand expand_as",
        [](const Operation& op, Graph& g) { return Filled(op, g, op.In()); });
  m.Add("permute", [](const Operation& op, Graph& g) {
    return op.rank() < 2
               ? op.In()
               : g.Op("Transpose", {op.In()}, {{"perm", op.Axes("dims")}});
  });
  m.Add("transpose", [](const Operation& op, Graph& g) {
    return g.Transpose(op.In(), op.rank(), op.Axis(1), op.Axis(2));
  });
  m.Add("t", [](const Operation& op, Graph& g) {
    return g.Transpose(op.In(), op.rank(), 0, op.rank() == 2 ? 1 : 0);
  });
  m.Add("slice", [](const Operation& op, Graph& g) {
    return g.Op("Slice",
                {op.In(), op.has("start") ? op.Numbers("start") : g.List({0}),
                 op.has("end") ? op.Numbers("end") : g.List({kEnd}),
                 g.List({op.Axis("dim")}), op.Numbers("step")});
  });
  m.Add("select", [](const Operation& op, Graph& g) {
    return g.Op("Gather", {op.In(), op.In("index", at::kLong)},
                {{"axis", op.Axis("dim")}});
  });
  m.Add("split split_with_sizes unsafe_split chunk unsafe_chunk", Split);
  m.Add("unfold", Unfold);
}

}  // namespace

void MapShapes(Mappings& m) {
  MapFactories(m);
  MapViews(m);
  m.Add("cat stack", Join);
  m.Add("roll", Roll);
  m.Add(
      "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d "
      "replication_pad1d replication_pad2d replication_pad3d",
      Pad);
  m.Add("repeat", [](const Operation& op, Graph& g) {
    return g.Op(
        "Tile",
        {g.Unsqueeze(op.In(), AxesFrom(0, op.ListSize("repeats") - op.rank())),
         op.Numbers("repeats")});
  });
  m.Add("flip", [](const Operation& op, Graph& g) {
    Wire x = op.In();
    for (const std::int64_t axis : op.IntList("dims"))
      x = g.Slice(x, axis, -1, -kEnd, -1);
    return x;
  });
  m.Add("tril triu", [](const Operation& op, Graph& g) {
    return g.Op(
        "Trilu",
        {op.In(0, Computable(op.dtype())), op.In("diagonal", at::kLong)},
        {{"upper", op.name() == "triu" ? 1 : 0}});
  });
}

}  // namespace sconce::internal::to_onnx
