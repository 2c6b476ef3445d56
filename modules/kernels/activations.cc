#include "sconce/modules/kernels/activations.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <optional>
#include <string>
#include <string_view>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/modules/kernels/vector_math.h"

namespace sconce::internal::kernels {
namespace {

struct Gelu {
  static constexpr char kNode[] = "sconce::GeluBackward";
  static at::Tensor Stock(const at::Tensor& x) { return at::gelu(x); }
  template <typename V>
  SCONCE_INLINE static Point<V> At(V x) {
    const Normal<V> normal = NormalAt(x);
    return {x * normal.below, x * normal.density + normal.below};
  }
};

struct TanhGelu {
  static constexpr char kNode[] = "sconce::TanhGeluBackward";
  static at::Tensor Stock(const at::Tensor& x) { return at::gelu(x, "tanh"); }
  template <typename V>
  SCONCE_INLINE static Point<V> At(V x) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u).
    constexpr float kLinear = 1.59576912f;
    constexpr float kCubic = 0.044715f * kLinear;
    const V square = x * x;
    const Point<V> share = SigmoidAt(x * (kCubic * square + kLinear));
    return {x * share.value,
            x * share.slope * (3 * kCubic * square + kLinear) + share.value};
  }
};

struct Silu {
  static constexpr char kNode[] = "sconce::SiluBackward";
  static at::Tensor Stock(const at::Tensor& x) { return at::silu(x); }
  template <typename V>
  SCONCE_INLINE static Point<V> At(V x) {
    const Point<V> share = SigmoidAt(x);
    return {x * share.value, x * share.slope + share.value};
  }
};

// The tensor, or a copy without gaps or overlaps. Channels stay last.
at::Tensor Gapless(const at::Tensor& x) {
  return x.is_non_overlapping_and_dense() ? x : x.detach().clone();
}

at::Tensor NewLike(const at::Tensor& x) {
  return at::detail::empty_strided_cpu(x.sizes(), x.strides(), at::kFloat);
}

// A copy that is laid out as `like`, unless `tensor` already is.
std::optional<at::Tensor> Relaid(const at::Tensor& tensor,
                                 const at::Tensor& like) {
  if (tensor.strides() == like.strides()) return std::nullopt;
  return NewLike(like).copy_(tensor.detach());
}

template <typename Function>
class ActivationBackward : public KernelNode {
 public:
  std::string name() const override { return Function::kNode; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor x = Gapless(Saved(0));
    const std::optional<at::Tensor> copy = Relaid(given, x);
    const at::Tensor& gradient = copy ? *copy : given;
    const at::Tensor result = RoomLike(gradient);
    ForAllVectors(
        x.numel(), [x = Read(x), from = Read(gradient), to = Write(result)](
                       std::int64_t i, auto part) SCONCE_INLINE {
          part.Store(to + i, part.Load(from + i) *
                                 Function::At(part.Load(x + i)).slope);
        });
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate({Saved(0)}, gradient, [](const Tensors& inputs) {
      return Function::Stock(inputs[0]);
    });
  }
};

template <typename Function>
std::optional<at::Tensor> Activate(const at::Tensor& given) {
  if (!IsPlain(given)) return std::nullopt;
  const at::Tensor x = Gapless(given);
  at::Tensor result = NewLike(x);
  ForAllVectors(x.numel(), [x = Read(x), to = Write(result)](
                               std::int64_t i, auto part) SCONCE_INLINE {
    part.Store(to + i, Function::At(part.Load(x + i)).value);
  });
  if (auto* node = Attach<ActivationBackward<Function>>(result, {&given}))
    node->Save(given);
  return result;
}
const Replacement<at::_ops::silu, Activate<Silu>> kSilu;

std::optional<at::Tensor> AnyGelu(const at::Tensor& x,
                                  std::string_view approximate) {
  if (approximate == "none") return Activate<Gelu>(x);
  return approximate == "tanh" ? Activate<TanhGelu>(x) : std::nullopt;
}
const Replacement<at::_ops::gelu, AnyGelu> kGelu;

class GatedSiluBackward : public KernelNode {
 public:
  std::string name() const override { return "sconce::GatedSiluBackward"; }

  std::array<at::Tensor, 2> Arguments() { return {Saved(0), Saved(1)}; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gate = Dense(Saved(0));
    const at::Tensor x = Dense(Saved(1));
    const std::optional<at::Tensor> copy = Relaid(given, gate);
    const at::Tensor& gradient = copy ? *copy : given;
    Tensors results = {RoomLike(gradient), NewLike(x)};
    ForAllVectors(
        x.numel(), [gate = Read(gate), x = Read(x), from = Read(gradient),
                    to_gate = Write(results[0]), to_x = Write(results[1])](
                       std::int64_t i, auto part) SCONCE_INLINE {
          const auto point = Silu::At(part.Load(gate + i));
          const auto incoming = part.Load(from + i);
          part.Store(to_gate + i, incoming * part.Load(x + i) * point.slope);
          part.Store(to_x + i, incoming * point.value);
        });
    return results;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate(
        {Saved(0), Saved(1)}, gradient,
        [](const Tensors& inputs) { return at::silu(inputs[0]) * inputs[1]; });
  }
};

template <typename Use>
auto WithCurve(Curve curve, const Use& use) {
  if (curve == Curve::kGelu) return use(Gelu());
  if (curve == Curve::kTanhGelu) return use(TanhGelu());
  return use(Silu());
}

}  // namespace

at::Tensor ApplyCurve(Curve curve, const at::Tensor& x) {
  return WithCurve(curve, [&](auto function) { return function.Stock(x); });
}

void TraceCurve(Curve curve, float* x, float* values, std::int64_t stride,
                Range rows, Range columns) {
  WithCurve(curve, [&](auto function) {
    Vectorized([=]<typename V>() SCONCE_INLINE {
      for (std::int64_t i = rows.begin; i < rows.end; ++i) {
        ForEachVector<V>(
            columns.size(), [&](std::int64_t j, auto part) SCONCE_INLINE {
              const std::int64_t at = i * stride + columns.begin + j;
              __builtin_prefetch(values + at + 5 * stride);
              __builtin_prefetch(x + at + 2 * stride);
              const Point<V> point = function.At(part.Load(x + at));
              part.Store(x + at, point.slope);
              part.Store(values + at, point.value);
            });
      }
    });
  });
}

at::Tensor GatedSilu(const at::Tensor& gate, const at::Tensor& x) {
  if (!FastKernels::enabled() || !IsPlain(gate) || !IsPlain(x) ||
      gate.sizes() != x.sizes())
    return at::silu(gate) * x;
  RECORD_FUNCTION("sconce::gated_silu", std::vector<c10::IValue>({gate, x}));
  const at::Tensor dense_gate = Dense(gate);
  const at::Tensor dense_x = Dense(x);
  at::Tensor result = NewFloats(x.sizes());
  ForAllVectors(x.numel(), [gate = Read(dense_gate), x = Read(dense_x),
                            to = Write(result)](std::int64_t i,
                                                auto part) SCONCE_INLINE {
    part.Store(to + i, Silu::At(part.Load(gate + i)).value * part.Load(x + i));
  });
  if (auto* node = Attach<GatedSiluBackward>(result, {&gate, &x})) {
    node->Save(gate);
    node->Save(x);
  }
  return result;
}

std::optional<std::array<at::Tensor, 2>> GatedSiluArguments(
    const at::Tensor& product) {
  auto* const node = dynamic_cast<GatedSiluBackward*>(product.grad_fn().get());
  if (node == nullptr || product._version() != 0) return std::nullopt;
  return node->Arguments();
}

}  // namespace sconce::internal::kernels
