// Maps the operators that read or write elements by their positions.

#include <algorithm>
#include <utility>

#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

Wire Flat(Graph& g, const Wire& x) {
  return g.Op("Reshape", {x, g.List({-1})});
}

Wire PositionsOf(Graph& g, const Wire& x) {
  const Wire count = g.Unsqueeze(g.Node("Size", {x}, {at::kLong})[0], {0});
  return g.Op("Reshape", {g.Range(count), g.Shape(x)});
}

Wire Put(Graph& g, const Wire& x, const Wire& positions, const Wire& values,
         bool adds) {
  const Wire spread =
      g.Op("Expand", {g.Cast(values, x.dtype), g.Shape(positions)});
  const Wire written =
      g.Op("ScatterElements", {Flat(g, x), Flat(g, positions), Flat(g, spread)},
           {{"reduction", adds ? "add" : "none"}});
  return g.Op("Reshape", {written, g.Shape(x)});
}

// Returns x[indices], where x has the shape of the operation's first argument.
Wire Index(const Operation& op, Graph& g, const Wire& x) {
  const std::vector<Wire> given = op.Tensors("indices");
  Ints order;
  std::vector<Wire> indices;
  std::int64_t index_rank = 0;
  for (std::int64_t axis = 0; axis < std::ssize(given); ++axis) {
    if (given[axis].name.empty()) continue;
    TORCH_CHECK(at::elementSize(given[axis].dtype) > 1,
                "only one mask, with one value to put, has a mapping");
    order.push_back(axis);
    indices.push_back(g.Cast(given[axis], at::kLong));
    index_rank =
        std::max(index_rank, std::ssize(op.value("indices", axis).shape));
  }
  if (indices.size() == 1)
    return g.Op("Gather", {x, indices[0]}, {{"axis", order[0]}});
  // Indexed axes that are neighbours keep their place; otherwise they come
  // first.
  const std::int64_t before =
      order.back() - order[0] + 1 == std::ssize(order) ? order[0] : 0;
  for (std::int64_t axis = 0; axis < op.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  const Wire shape = g.Shape(g.Op("Max", indices));
  for (Wire& index : indices)
    index = g.Unsqueeze(g.Op("Expand", {index, shape}), {-1});
  Wire gathered = g.Op("GatherND", {g.Op("Transpose", {x}, {{"perm", order}}),
                                    g.Concat(indices, -1)});
  if (before == 0) return gathered;
  Ints back = AxesFrom(0, op.rank() - std::ssize(indices) + index_rank);
  std::rotate(back.begin(), back.begin() + index_rank,
              back.begin() + index_rank + before);
  return g.Op("Transpose", {gathered}, {{"perm", back}});
}

Wire IndexPut(const Operation& op, Graph& g) {
  const std::vector<Wire> indices = op.Tensors("indices");
  const Wire x = op.In();
  const bool is_one_value = std::ranges::all_of(
      op.value("values").shape, [](std::int64_t size) { return size == 1; });
  if (indices.size() == 1 && indices[0].dtype == at::kBool && is_one_value &&
      !op.Flag("accumulate")) {
    const Wire mask =
        g.Unsqueeze(indices[0], AxesFrom(op.rank("indices"), op.rank()));
    return g.Where(mask, op.In("values", x.dtype), x);
  }
  return Put(g, x, Index(op, g, PositionsOf(g, x)), op.In("values"),
             op.Flag("accumulate"));
}

Wire Scatter(const Operation& op, Graph& g) {
  TORCH_CHECK(!op.has("reduce"),
              "only scatter_add has a mapping among those that reduce");
  const Wire index = op.In("index", at::kLong);
  const Wire given = op.In(3, op.dtype());
  // A source may be larger than the index.
  const Wire source =
      op.rank(3) == 0
          ? g.Op("Expand", {given, g.Shape(index)})
          : g.Op("Slice", {given, g.List(Ints(op.rank())), g.Shape(index)});
  return g.Op("ScatterElements", {op.In(), index, source},
              {{"axis", op.Axis("dim")},
               {"reduction", op.name() == "scatter_add" ? "add" : "none"}});
}

// It takes bags of one size, which is what a matrix of indices gives.
Wire EmbeddingBag(const Operation& op, Graph& g) {
  TORCH_CHECK(
      !op.value("offsets").depends_on_input && !op.has("padding_idx") &&
          !op.has("per_sample_weights") && !op.Flag("include_last_offset") &&
          !IsFixed(op.ResultSize(0)),
      "only a matrix of indices, without weights or padding, has a mapping");
  const Wire shape = g.Concat({g.Size(op.In("offsets"), 0), g.List({-1})}, 0);
  const Wire rows = g.Op(
      "Gather", {op.In("weight"), g.Op("Reshape", {op.In("indices"), shape})});
  constexpr const char* kModes[] = {"ReduceSum", "ReduceMean", "ReduceMax"};
  return g.Reduce(kModes[op.Int("mode")], rows, {1}, false);
}

}  // namespace

void MapIndexing(Mappings& m) {
  m.Add(kPositions,
        [](const Operation& op, Graph& g) { return PositionsOf(g, op.In()); });
  m.Add(kPut, [](const Operation& op, Graph& g) {
    return Put(g, op.In(), op.In(1), op.In(2), /*adds=*/false);
  });
  m.Add("index",
        [](const Operation& op, Graph& g) { return Index(op, g, op.In()); });
  m.Add("index_put", IndexPut);
  m.Add("scatter scatter_add", Scatter);
  m.Add("masked_scatter", [](const Operation& op, Graph& g) {
    const Wire mask =
        g.Op("Expand", {op.In("mask", at::kLong), g.Shape(op.In())});
    const Wire counts = g.Op(
        "Reshape", {g.Op("CumSum", {Flat(g, mask), g.Number(0, at::kLong)}),
                    g.Shape(mask)});
    return g.Where(
        mask,
        g.Op("Gather", {Flat(g, op.In("source")), g.With("Sub", counts, 1)}),
        op.In());
  });
  m.Add("embedding", [](const Operation& op, Graph& g) {
    return g.Op("Gather", {op.In(), op.In(1)});
  });
  m.Add("embedding_bag", EmbeddingBag);
  m.Add("index_select", [](const Operation& op, Graph& g) {
    return g.Op("Gather", {op.In(), Flat(g, op.In("index"))},
                {{"axis", op.Axis("dim")}});
  });
  m.Add("gather", [](const Operation& op, Graph& g) {
    return g.Op("GatherElements", {op.In(), op.In("index")},
                {{"axis", op.Axis("dim")}});
  });
  m.Add("index_add", [](const Operation& op, Graph& g) {
    const Wire positions =
        g.Op("Gather", {PositionsOf(g, op.In()), Flat(g, op.In("index"))},
             {{"axis", op.Axis("dim")}});
    return Put(g, op.In(), positions,
               g.With("Mul", op.In("source"), op.Real("alpha")), /*adds=*/true);
  });
  m.Add("one_hot", [](const Operation& op, Graph& g) {
    return g.Op("Equal", {g.Unsqueeze(op.In(), {-1}),
                          g.Range(op.ListOf({op.ResultSize(op.rank())}))});
  });
}

}  // namespace sconce::internal::to_onnx
