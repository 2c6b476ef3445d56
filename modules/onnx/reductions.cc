// Maps sums, extremes, softmax, sorting and matrix multiplication.

#include <cmath>

#include "absl/strings/str_replace.h"
#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

Wire Reduce(const Operation& op, Graph& g, const std::string& type,
            const Wire& x) {
  return g.Reduce(type, x, op.Axes("dim"), op.Flag("keepdim"));
}

Wire Position(const Operation& op, Graph& g) {
  const char* const type = op.name().ends_with("max") ? "ArgMax" : "ArgMin";
  const Wire x = op.In(0, Computable(op.value().dtype));
  if (op.has("dim"))
    return g.Node(
        type, {x}, {at::kLong},
        {{"axis", op.Axis("dim")}, {"keepdims", op.Int("keepdim")}})[0];
  return g.Op("Reshape", {g.Node(type, {g.Op("Reshape", {x, g.List({-1})})},
                                 {at::kLong})[0],
                          op.ResultShape()});
}

Results Extreme(const Operation& op, Graph& g) {
  const std::string type = op.name().ends_with("max") ? "Max" : "Min";
  const at::ScalarType dtype = Computable(op.dtype());
  if (op.has("other")) return g.Op(type, {op.In(0, dtype), op.In(1, dtype)});
  Results results = Reduce(op, g, "Reduce" + type, op.In(0, dtype));
  if (op.results() > 1) results.push_back(Position(op, g));
  return results;
}

Results Variance(const Operation& op, Graph& g) {
  const Wire x = op.In();
  const Ints axes = op.Axes("dim");
  const Wire centered = g.Op("Sub", {x, g.Reduce("ReduceMean", x, axes, true)});
  const Wire count = g.Reduce(
      "ReduceProd", g.Op("Gather", {g.Shape(x), g.List(axes)}), {0}, false);
  const double correction =
      op.has("unbiased") ? op.Real("unbiased") : op.Real("correction", 1);
  const Wire variance =
      g.Op("Div", {Reduce(op, g, "ReduceSumSquare", centered),
                   g.With("Sub", g.Cast(count, x.dtype), correction)});
  return std::vector{
      op.name().starts_with("std") ? g.Op("Sqrt", {variance}) : variance,
      Reduce(op, g, "ReduceMean", x)};
}

Wire Norm(const Operation& op, Graph& g) {
  const double order = op.has("ord") ? op.Real("ord") : op.Real("p", 2);
  const Wire x = op.In(0, op.dtype());
  if (order == 2) return Reduce(op, g, "ReduceL2", x);
  TORCH_CHECK(order > 0, "only a positive order has a mapping");
  if (std::isinf(order)) return Reduce(op, g, "ReduceMax", g.Op("Abs", {x}));
  return g.With(
      "Pow", Reduce(op, g, "ReduceSum", g.With("Pow", g.Op("Abs", {x}), order)),
      1 / order);
}

// ONNX's TopK is stable.
Results Sort(const Operation& op, Graph& g) {
  const Wire x = op.In(0, Computable(op.dtype()));
  const std::int64_t axis = op.Axis("dim");
  const bool is_topk = op.name() == "topk";
  return g.Node("TopK", {x, is_topk ? op.Numbers("k") : g.Size(x, axis)},
                {x.dtype, at::kLong},
                {{"axis", axis},
                 {"largest", op.Int(is_topk ? "largest" : "descending")}});
}

void MapProducts(Mappings& m) {
  m.Add("matmul mm bmm mv dot", [](const Operation& op, Graph& g) {
    return g.Op("MatMul", {op.In(), op.In(1)});
  });
  m.Add("linear", [](const Operation& op, Graph& g) {
    const Wire product =
        g.Op("MatMul",
             {op.In(), g.Transpose(op.In(1), op.rank(1), 0, op.rank(1) - 1)});
    return op.has("bias") ? g.Op("Add", {product, op.In("bias")}) : product;
  });
  m.Add("addmm baddbmm", [](const Operation& op, Graph& g) {
    Wire product = g.Op("MatMul", {op.In(1), op.In(2)});
    if (op.Real("alpha") != 1)
      product = g.With("Mul", product, op.Real("alpha"));
    if (op.Real("beta") == 0) return product;
    return g.Op("Add",
                {product, op.Real("beta") == 1
                              ? op.In()
                              : g.With("Mul", op.In(), op.Real("beta"))});
  });
  m.Add("einsum", [](const Operation& op, Graph& g) {
    return g.Op(
        "Einsum", op.Tensors("tensors"),
        {{"equation", absl::StrReplaceAll(op.Text("equation"), {{" ", ""}})}});
  });
}

}  // namespace

void MapReductions(Mappings& m) {
  for (const auto& [name, type] :
       std::initializer_list<std::pair<const char*, const char*>>{
           {"sum", "ReduceSum"},
           {"mean", "ReduceMean"},
           {"prod", "ReduceProd"},
           {"logsumexp", "ReduceLogSumExp"}}) {
    m.Add(name, [type = type](const Operation& op, Graph& g) {
      return Reduce(op, g, type, op.In(0, Computable(op.dtype())));
    });
  }
  m.Add("any all", [](const Operation& op, Graph& g) {
    return Reduce(op, g, op.name() == "any" ? "ReduceMax" : "ReduceMin",
                  g.Cast(op.In(0, at::kBool), at::kInt));
  });
  m.Add("max min amax amin", Extreme);
  m.Add("argmax argmin", Position);
  m.Add("var std var_mean std_mean", Variance);
  m.Add("norm linalg_vector_norm", Norm);
  m.Add("sort topk", Sort);
  m.Add("cumsum", [](const Operation& op, Graph& g) {
    return g.Op("CumSum", {op.In(0, Computable(op.dtype())),
                           g.Number(op.Axis("dim"), at::kLong)});
  });
  m.Add("_softmax _log_softmax", [](const Operation& op, Graph& g) {
    return g.Op(op.name() == "_softmax" ? "Softmax" : "LogSoftmax",
                {op.In(0, op.dtype())}, {{"axis", op.Axis("dim")}});
  });
  MapProducts(m);
}

}  // namespace sconce::internal::to_onnx
