#include "sconce/modules/kernels/image/convolution.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sconce/modules/kernels/image/geometry.h"
#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/image/pooled.h"
#include "sconce/modules/kernels/image/tensors.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"

namespace sconce::internal::kernels {
namespace {

// The inputs, and what is saved.
enum : std::uint8_t { kInput = 0, kWeight = 1, kBias = 2, kCorners = 2 };

std::optional<Geometry> GeometryOf(
    const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
    at::IntArrayRef stride, at::IntArrayRef padding, std::int64_t groups = 1) {
  const auto strides = Pair(stride);
  const auto paddings = Pair(padding);
  if (!IsPlain(x) || !IsPlain(weight) || x.dim() != 4 || weight.dim() != 4 ||
      x.size(1) != weight.size(1) * groups || !strides || !paddings) {
    return std::nullopt;
  }
  if (bias.defined() &&
      !(IsPlain(bias) && bias.dim() == 1 && bias.size(0) == weight.size(0) &&
        bias.is_contiguous())) {
    return std::nullopt;
  }
  const Geometry geometry = {
      .images = x.size(0),
      .inputs = x.size(1),
      .outputs = weight.size(0),
      .rows = {x.size(2), weight.size(2), (*strides)[0], (*paddings)[0]},
      .columns = {x.size(3), weight.size(3), (*strides)[1], (*paddings)[1]}};
  for (const Axis& axis : {geometry.rows, geometry.columns}) {
    if (axis.padding >= axis.kernel || !axis.IsValid()) return std::nullopt;
  }
  // Offsets have 32 bits, and must hold padded sizes too.
  constexpr std::int64_t kMostElements = std::int64_t{1} << 30;
  const std::int64_t padded = (x.size(2) + 2 * geometry.rows.padding) *
                              (x.size(3) + 2 * geometry.columns.padding) *
                              geometry.inputs;
  if (std::max({64 * padded / std::min<std::int64_t>(x.size(2) * x.size(3), 64),
                16 * weight.numel(),
                geometry.output_pixels() * geometry.outputs}) > kMostElements) {
    return std::nullopt;
  }
  return geometry;
}

std::optional<Method> MethodFor(const Geometry& geometry, std::int64_t groups) {
  if (groups != 1) {
    if (groups != geometry.inputs || groups != geometry.outputs)
      return std::nullopt;
    return kDepthwise;
  }
  if (geometry.depth() == geometry.inputs) return kPointwise;
  if (WinogradPays(geometry)) return kWinograd;
  // One vector of outputs is too few to pay for packing a deep window.
  if (geometry.outputs <= 16 && geometry.inputs >= 16) return std::nullopt;
  return kDirect;
}

class ConvolutionNode : public KernelNode {
 public:
  explicit ConvolutionNode(const Geometry& geometry, std::int64_t groups = 1)
      : geometry_(geometry), groups_(groups) {}

 protected:
  const Geometry& geometry() const { return geometry_; }

  // Uninitialised, for the inputs that want one.
  Tensors NewGradients() const {
    const auto& [images, inputs, outputs, rows, columns] = geometry_;
    Tensors gradients(3);
    if (Wants(kInput))
      gradients[kInput] = NewImages({images, inputs, rows.size, columns.size});
    if (Wants(kWeight))
      gradients[kWeight] =
          NewImages({outputs, inputs / groups_, rows.kernel, columns.kernel});
    if (Wants(kBias)) gradients[kBias] = NewFloats({outputs});
    return gradients;
  }

  // From the gradient of the convolution's own result.
  Tensors StockGradients(const at::Tensor& gradient) {
    const auto& [images, inputs, outputs, rows, columns] = geometry_;
    auto [input, weight, bias] = at::convolution_backward(
        gradient, Saved(kInput), Saved(kWeight), at::IntArrayRef(outputs),
        {rows.stride, columns.stride}, {rows.padding, columns.padding},
        /*dilation=*/{1, 1}, /*transposed=*/false, /*output_padding=*/{0, 0},
        groups_, {Wants(kInput), Wants(kWeight), Wants(kBias)});
    return {input, weight, bias};
  }

 private:
  Geometry geometry_;
  std::int64_t groups_;
};

class ConvolutionBackward : public ConvolutionNode {
 public:
  ConvolutionBackward(const Geometry& geometry, std::int64_t groups,
                      Method method)
      : ConvolutionNode(geometry, groups), method_(method) {}

  std::string name() const override { return "sconce::ConvolutionBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient = DenseImages(given);
    Tensors gradients = NewGradients();
    if (Wants(kBias)) {
      SumColumns(Read(gradient), geometry().output_pixels(), geometry().outputs,
                 Write(gradients[kBias]));
    }
    if (Wants(kWeight)) {
      method_.weight_gradient(geometry(), Read(gradient),
                              Read(DenseImages(Saved(kInput))),
                              Write(gradients[kWeight]));
    }
    if (Wants(kInput)) {
      method_.input_gradient(geometry(), Read(gradient),
                             Read(DenseImages(Saved(kWeight))),
                             Write(gradients[kInput]));
    }
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return StockGradients(gradient);
  }

  Method method_;
};

std::optional<at::Tensor> Convolution(
    const at::Tensor& x, const at::Tensor& weight,
    const std::optional<at::Tensor>& maybe_bias, c10::SymIntArrayRef stride,
    c10::SymIntArrayRef padding, c10::SymIntArrayRef dilation, bool transposed,
    c10::SymIntArrayRef output_padding, const c10::SymInt& groups) {
  const at::Tensor bias = maybe_bias.value_or(at::Tensor());
  const auto geometry =
      GeometryOf(x, weight, bias, C10_AS_INTARRAYREF_SLOW(stride),
                 C10_AS_INTARRAYREF_SLOW(padding), groups.expect_int());
  using Both = std::array<std::int64_t, 2>;
  if (!geometry || transposed ||
      Pair(C10_AS_INTARRAYREF_SLOW(dilation)) != Both{1, 1} ||
      Pair(C10_AS_INTARRAYREF_SLOW(output_padding)) != Both{0, 0} ||
      !(WantsChannelsLast(x) || WantsChannelsLast(weight))) {
    return std::nullopt;
  }
  const std::optional<Method> method =
      MethodFor(*geometry, groups.expect_int());
  if (!method.has_value()) return std::nullopt;
  at::Tensor result =
      NewImages({geometry->images, geometry->outputs, geometry->rows.outputs(),
                 geometry->columns.outputs()});
  method->convolve(*geometry, Read(DenseImages(x)), Read(DenseImages(weight)),
                   Read(bias), Write(result));
  if (auto* node =
          Attach<ConvolutionBackward>(result, {&x, &weight, &bias}, *geometry,
                                      groups.expect_int(), *method)) {
    node->Save(x);
    node->Save(weight);
  }
  return result;
}
const Replacement<at::_ops::convolution, Convolution> kConvolution;

// Images in either contiguous order, copied only if they are in neither.
struct EitherOrder {
  explicit EitherOrder(const at::Tensor& images)
      : owner(images.is_contiguous() ? images : DenseImages(images)),
        view{Read(owner), owner.is_contiguous(kChannelsLast)} {}

  at::Tensor owner;
  Images<const float> view;
};

class ConvPoolReluBackward : public ConvolutionNode {
 public:
  using ConvolutionNode::ConvolutionNode;

  std::string name() const override { return "sconce::ConvPoolReluBackward"; }

 private:
  Tensors Backward(const at::Tensor& gradient) override {
    Tensors gradients = NewGradients();
    PooledGradients(geometry(),
                    {.gradient = EitherOrder(gradient).view,
                     .corners = Saved(kCorners).const_data_ptr<std::uint8_t>(),
                     .input = EitherOrder(Saved(kInput)).view,
                     .weight = Read(DenseImages(Saved(kWeight))),
                     .input_gradient = Write(gradients[kInput]),
                     .weight_gradient = Write(gradients[kWeight]),
                     .bias_gradient = Write(gradients[kBias])});
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    const at::Tensor corners =
        Saved(kCorners).narrow(3, 0, geometry().outputs).permute({0, 3, 1, 2});
    Tensors parts;
    for (int corner = 0; corner < kNoCorner; ++corner)
      parts.push_back(at::where(corners == corner, gradient, 0));
    const at::Tensor spread =
        at::pixel_shuffle(at::stack(parts, 2).flatten(1, 2), 2);
    return StockGradients(
        at::constant_pad_nd(spread, {0, geometry().columns.outputs() % 2, 0,
                                     geometry().rows.outputs() % 2}));
  }
};

}  // namespace

std::optional<at::Tensor> ConvPoolRelu(const at::Tensor& x,
                                       const at::Tensor& weight,
                                       const at::Tensor& bias,
                                       at::IntArrayRef padding,
                                       at::MemoryFormat format) {
  if (!FastKernels::enabled()) return std::nullopt;
  const auto geometry = GeometryOf(x, weight, bias, /*stride=*/{1}, padding);
  if (!geometry || WindowsPerImage(*geometry) == 0) return std::nullopt;
  const std::int64_t height = geometry->rows.outputs() / 2;
  const std::int64_t width = geometry->columns.outputs() / 2;
  at::Tensor result =
      NewImages({geometry->images, geometry->outputs, height, width}, format);
  // With the result, since an observer would otherwise see nothing of its size.
  RECORD_FUNCTION("sconce::conv_pool_relu",
                  std::vector<c10::IValue>({x, weight, bias, result}));
  const at::Tensor corners = at::detail::empty_cpu(
      {geometry->images, height, width, CornersPerWindow(*geometry)},
      at::kByte);
  ConvolveAndPool(*geometry,
                  {.input = EitherOrder(x).view,
                   .weight = Read(DenseImages(weight)),
                   .bias = Read(bias),
                   .result = {Write(result), format == kChannelsLast},
                   .corners = corners.mutable_data_ptr<std::uint8_t>()});
  if (auto* node = Attach<ConvPoolReluBackward>(result, {&x, &weight, &bias},
                                                *geometry)) {
    node->Save(x);
    node->Save(weight);
    node->Save(corners);
  }
  return result;
}

}  // namespace sconce::internal::kernels
