// Maps convolutions, pooling, resizing, and the norms over channels.

#include <ATen/ATen.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "sconce/modules/onnx/operation.h"

namespace sconce::internal::to_onnx {
namespace {

// One number stands for all of the image's axes.
Ints ForEachAxis(const Operation& op, Key key) {
  Ints values = op.IntList(key);
  if (values.size() == 1) values.resize(op.rank() - 2, values[0]);
  return values;
}

Ints BothEnds(const Ints& padding) {
  Ints pads = padding;
  pads.insert(pads.end(), padding.begin(), padding.end());
  return pads;
}

// Returns 2 for "max_pool2d".
std::int64_t AxesInName(const Operation& op) {
  return op.name()[op.name().size() - 2] - '0';
}

Wire Convolution(const Operation& op, Graph& g) {
  Attributes attributes = {{"strides", ForEachAxis(op, "stride")},
                           {"dilations", ForEachAxis(op, "dilation")},
                           {"pads", BothEnds(ForEachAxis(op, "padding"))},
                           {"group", op.Int("groups")}};
  if (op.Flag("transposed"))
    attributes["output_padding"] = ForEachAxis(op, "output_padding");
  return g.Op(op.Flag("transposed") ? "ConvTranspose" : "Conv",
              {op.In(), op.In(1), op.Optional("bias")}, attributes);
}

Wire Pool(const Operation& op, Graph& g) {
  TORCH_CHECK(
      op.rank() == AxesInName(op) + 2 && !op.has("divisor_override"),
      "it needs axes for samples and channels, and no divisor_override");
  const Ints kernel = ForEachAxis(op, "kernel_size");
  const Ints strides = ForEachAxis(op, "stride");
  Attributes attributes = {{"kernel_shape", kernel},
                           {"strides", strides.empty() ? kernel : strides},
                           {"pads", BothEnds(ForEachAxis(op, "padding"))},
                           {"ceil_mode", op.Int("ceil_mode")}};
  if (op.name().starts_with("max")) {
    attributes["dilations"] = ForEachAxis(op, "dilation");
    return g.Op("MaxPool", {op.In()}, attributes);
  }
  attributes["count_include_pad"] = op.Int("count_include_pad");
  return g.Op("AveragePool", {op.In()}, attributes);
}

// It pools one axis at a time, each window by itself.
Wire AdaptivePool(const Operation& op, Graph& g) {
  const char* const type =
      absl::StrContains(op.name(), "max") ? "ReduceMax" : "ReduceMean";
  const Ints axes = AxesFrom(op.rank() - AxesInName(op), op.rank());
  const Ints sizes = op.IntList("output_size");
  if (std::ranges::count(sizes, 1) == std::ssize(sizes))
    return g.Reduce(type, op.In(), axes, true);
  Wire x = op.In();
  for (const std::int64_t axis : axes) {
    const std::int64_t from = op.FixedSize(0, axis);
    const std::int64_t to = op.result().shape[axis];
    std::vector<Wire> windows;
    for (std::int64_t i = 0; from != to && i < to; ++i)
      windows.push_back(g.Reduce(
          type, g.Slice(x, axis, i * from / to, ((i + 1) * from + to - 1) / to),
          {axis}, true));
    if (from != to) x = g.Concat(windows, axis);
  }
  return x;
}

Wire Upsample(const Operation& op, Graph& g) {
  const bool is_nearest = absl::StrContains(op.name(), "nearest");
  Attributes attributes = {{"axes", AxesFrom(2, op.rank())}};
  if (is_nearest) {
    attributes.insert({{"mode", "nearest"},
                       {"nearest_mode", "floor"},
                       {"coordinate_transformation_mode", "asymmetric"}});
  } else {
    attributes.insert(
        {{"mode", absl::StrContains(op.name(), "cubic") ? "cubic" : "linear"},
         {"coordinate_transformation_mode",
          op.Flag("align_corners") ? "align_corners" : "half_pixel"}});
  }
  // Given factors decide the coordinates, even where they leave a part of a
  // pixel over.
  std::vector<double> factors = op.RealList("scale_factors");
  for (const char* const name :
       {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (op.has(name)) factors.push_back(op.Real(name));
  }
  if (std::ssize(factors) == op.rank() - 2)
    return g.Op("Resize",
                {op.In(), {}, g.Constant(at::tensor(factors).to(at::kFloat))},
                attributes);
  return g.Op("Resize", {op.In(), {}, {}, op.Numbers("output_size")},
              attributes);
}

// It gathers each window's pixels from the padded image, by positions that
// LibTorch works out.
Wire Windows(const Operation& op, Graph& g) {
  TORCH_CHECK(op.rank() == 4, "it needs four axes");
  const Ints padding = ForEachAxis(op, "padding");
  const std::int64_t rows = op.FixedSize(0, 2) + 2 * padding[0];
  const std::int64_t columns = op.FixedSize(0, 3) + 2 * padding[1];
  const at::Tensor positions =
      at::im2col(
          at::arange(rows * columns, at::kDouble).view({1, rows, columns}),
          ForEachAxis(op, "kernel_size"), ForEachAxis(op, "dilation"), {0, 0},
          ForEachAxis(op, "stride"))
          .to(at::kLong);
  const Wire padded =
      g.Op("Pad", {op.In(), g.List(BothEnds(padding)), {}, g.List({2, 3})});
  const Wire pixels = g.Op(
      "Gather",
      {g.Op("Reshape", {padded, g.List({0, 0, -1})}), g.Constant(positions)},
      {{"axis", 2}});
  return g.Op("Reshape", {pixels, g.List({0, -1, positions.size(1)})});
}

// Applies "weight" and "bias", which have a value for each channel.
Wire ByChannel(const Operation& op, Graph& g, Wire x) {
  const Ints later = AxesFrom(1, op.rank() - 1);
  if (op.has("weight"))
    x = g.Op("Mul", {x, g.Unsqueeze(op.In("weight"), later)});
  return op.has("bias") ? g.Op("Add", {x, g.Unsqueeze(op.In("bias"), later)})
                        : x;
}

Wire Standardized(const Operation& op, Graph& g, const Wire& x,
                  const Ints& axes) {
  const Wire centered = g.Op("Sub", {x, g.Reduce("ReduceMean", x, axes, true)});
  const Wire variance =
      g.Reduce("ReduceMean", g.Op("Mul", {centered, centered}), axes, true);
  return g.Op("Div", {centered,
                      g.Op("Sqrt", {g.With("Add", variance, op.Real("eps"))})});
}

Wire BatchNorm(const Operation& op, Graph& g) {
  if (op.Flag("training") || op.Flag("use_input_stats")) {
    Ints axes = AxesFrom(2, op.rank());
    if (op.Flag("training")) axes.push_back(0);
    return ByChannel(op, g, Standardized(op, g, op.In(), axes));
  }
  const auto own = [&](const char* name, double otherwise) {
    return op.has(name) ? op.In(name)
                        : g.Constant(at::full({op.FixedSize(0, 1)}, otherwise,
                                              op.dtype()));
  };
  return g.Op("BatchNormalization",
              {op.In(), own("weight", 1), own("bias", 0), op.In("running_mean"),
               op.In("running_var")},
              {{"epsilon", op.Real("eps")}});
}

Wire GroupNorm(const Operation& op, Graph& g) {
  const Wire groups =
      g.Op("Reshape", {op.In(), g.List({0, op.Int("num_groups"), -1})});
  return ByChannel(
      op, g,
      g.Op("Reshape", {Standardized(op, g, groups, {2}), g.Shape(op.In())}));
}

}  // namespace

void MapImageLayers(Mappings& m) {
  m.Add("convolution", Convolution);
  m.Add("max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d",
        Pool);
  m.Add(
      "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
      "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
      AdaptivePool);
  m.Add(
      "upsample_nearest1d upsample_nearest2d upsample_nearest3d "
      "upsample_linear1d upsample_bilinear2d upsample_trilinear3d "
      "upsample_bicubic2d",
      Upsample);
  m.Add("batch_norm instance_norm _native_batch_norm_legit_no_training",
        BatchNorm);
  m.Add("group_norm", GroupNorm);
  m.Add("im2col", Windows);
  m.Add("pixel_shuffle", [](const Operation& op, Graph& g) {
    TORCH_CHECK(op.rank() == 4, "it needs four axes");
    return g.Op("DepthToSpace", {op.In()},
                {{"blocksize", op.Int(1)}, {"mode", "CRD"}});
  });
}

}  // namespace sconce::internal::to_onnx
