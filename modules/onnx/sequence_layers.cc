// Maps attention, recurrent layers, and the norms over features.

#include <ATen/ATen.h>

#include <cmath>
#include <limits>

#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Wire LayerNorm(const Operation& op, Graph& g) {
  const Ints shape = op.IntList("normalized_shape");
  const Wire weight = op.has("weight")
                          ? op.In("weight")
                          : g.Constant(at::ones(shape, op.dtype()));
  return g.Op("LayerNormalization",
              {op.In(), weight,
               op.has("bias") ? op.In("bias")
                              : g.Constant(at::zeros(shape, op.dtype()))},
              {{"axis", -std::ssize(shape)}, {"epsilon", op.Real("eps")}});
}

Wire RmsNorm(const Operation& op, Graph& g) {
  const Wire x = op.In();
  const Wire square = g.Reduce(
      "ReduceMean", g.With("Pow", x, 2),
      AxesFrom(op.rank() - op.ListSize("normalized_shape"), op.rank()), true);
  const Wire y = g.Op(
      "Div",
      {x,
       g.Op("Sqrt",
            {g.With("Add", square,
                    op.Real("eps", std::numeric_limits<float>::epsilon()))})});
  return op.has("weight") ? g.Op("Mul", {y, op.In("weight")}) : y;
}

// Gives each head of queries the keys or values that it shares.
Wire ForEachHead(const Operation& op, Graph& g, int key) {
  if (!op.Flag("enable_gqa")) return op.In(key);
  const std::int64_t axis = op.rank() - 3;
  const at::Tensor shared =
      at::arange(op.FixedSize(key, axis))
          .repeat_interleave(op.FixedSize(0, axis) / op.FixedSize(key, axis));
  return g.Op("Gather", {op.In(key), g.Constant(shared)}, {{"axis", axis}});
}

Wire Attention(const Operation& op, Graph& g) {
  TORCH_CHECK(op.Real("dropout_p") == 0, "it drops at random in evaluation");
  const std::int64_t rank = op.rank(1);
  const Wire keys =
      g.Transpose(ForEachHead(op, g, 1), rank, rank - 2, rank - 1);
  const double scale = op.has("scale")
                           ? op.Real("scale")
                           : 1 / std::sqrt(op.FixedSize(0, op.rank() - 1));
  Wire scores = g.With("Mul", g.Op("MatMul", {op.In(), keys}), scale);
  const Wire hidden = g.Number(-kInfinity, scores.dtype);
  if (op.Flag("is_causal")) {
    const Wire seen =
        g.Op("GreaterOrEqual", {g.Unsqueeze(g.Range(g.Size(scores, -2)), {1}),
                                g.Range(g.Size(scores, -1))});
    scores = g.Where(seen, scores, hidden);
  }
  if (!op.has("attn_mask"))
    return g.Op("MatMul", {g.Op("Softmax", {scores}), ForEachHead(op, g, 2)});
  const Wire mask = op.In("attn_mask");
  scores = mask.dtype == at::kBool
               ? g.Where(mask, scores, hidden)
               : g.Op("Add", {scores, g.Cast(mask, scores.dtype)});
  // A query that sees no key gives zeros.
  const Wire is_blind =
      g.Op("Equal", {g.Reduce("ReduceMax", scores, {-1}, true), hidden});
  return g.Op("MatMul", {g.Where(is_blind, g.Number(0, scores.dtype),
                                 g.Op("Softmax", {scores})),
                         ForEachHead(op, g, 2)});
}

class Recurrent {
 public:
  Recurrent(const Operation& op, Graph& g)
      : op_(op),
        g_(g),
        directions_(op.Flag("bidirectional") ? 2 : 1),
        per_direction_(op.Flag("has_biases") ? 4 : 2),
        weights_(op.Tensors("params")),
        hidden_(op.value("params", 1).shape[1]) {
    TORCH_CHECK(!op.has("batch_sizes") &&
                    std::ssize(weights_) ==
                        op.Int("num_layers") * directions_ * per_direction_,
                "neither packed sequences nor projections have a mapping");
    attributes_ = {
        {"hidden_size", hidden_},
        {"direction", directions_ == 2 ? "bidirectional" : "forward"}};
    if (op.name() == "lstm") {
      type_ = "LSTM";
      gates_ = {0, 3, 1, 2};
    } else if (op.name() == "gru") {
      type_ = "GRU";
      gates_ = {1, 0, 2};
      attributes_["linear_before_reset"] = 1;
    } else {
      attributes_["activations"] = std::vector<std::string>(
          directions_, op.name() == "rnn_relu" ? "Relu" : "Tanh");
    }
  }

  Results Run() {
    const std::int64_t time = op_.Flag("batch_first") ? 1 : 0;
    const std::vector<Wire> starts = op_.Tensors("hx");
    std::vector<std::vector<Wire>> ends(starts.size());
    Wire x = g_.Transpose(op_.In(), 3, 0, time);
    for (std::int64_t layer = 0; layer < op_.Int("num_layers"); ++layer) {
      const Wire bias = per_direction_ == 4
                            ? g_.Concat({Weight(layer, 2), Weight(layer, 3)}, 1)
                            : Wire();
      std::vector<Wire> inputs = {
          x, Weight(layer, 0), Weight(layer, 1), bias, {}};
      for (const Wire& start : starts)
        inputs.push_back(
            g_.Slice(start, 0, layer * directions_, (layer + 1) * directions_));
      const std::vector<Wire> outputs = g_.Node(
          type_, inputs, std::vector(1 + starts.size(), x.dtype), attributes_);
      x = g_.Op("Reshape",
                {g_.Transpose(outputs[0], 4, 1, 2), g_.List({0, 0, -1})});
      for (std::size_t i = 0; i < ends.size(); ++i)
        ends[i].push_back(outputs[i + 1]);
    }
    Results results = g_.Transpose(x, 3, 0, time);
    for (const std::vector<Wire>& states : ends)
      results.push_back(g_.Concat(states, 0));
    return results;
  }

 private:
  // Returns one of a layer's weights for all directions, with its gates in
  // ONNX's order.
  Wire Weight(std::int64_t layer, std::int64_t kind) {
    const Wire rows = g_.Constant(
        (at::tensor(gates_).unsqueeze(1) * hidden_ + at::arange(hidden_))
            .flatten());
    std::vector<Wire> both;
    for (std::int64_t i = layer * directions_; i < (layer + 1) * directions_;
         ++i)
      both.push_back(g_.Unsqueeze(
          g_.Op("Gather", {weights_[i * per_direction_ + kind], rows}), {0}));
    return g_.Concat(both, 0);
  }

  const Operation& op_;
  Graph& g_;
  std::int64_t directions_;
  std::int64_t per_direction_;
  std::vector<Wire> weights_;
  std::int64_t hidden_;
  std::string type_ = "RNN";
  Ints gates_ = {0};
  Attributes attributes_;
};

}  // namespace

void MapSequenceLayers(Mappings& m) {
  m.Add("layer_norm", LayerNorm);
  m.Add("rms_norm", RmsNorm);
  m.Add("scaled_dot_product_attention", Attention);
  m.Add("lstm gru rnn_tanh rnn_relu",
        [](const Operation& op, Graph& g) { return Recurrent(op, g).Run(); });
}

}  // namespace sconce::internal::to_onnx
