// Layer norm and RMS norm.

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

struct Form {
  // Layer norm subtracts the mean, and RMS norm does not.
  bool centred = true;
  double epsilon = 0;
  // The last dimensions, which make a row.
  std::int64_t dimensions = 1;
  std::int64_t width = 0;
};

// What both passes read. `weight` may be null.
struct Operands {
  Form form;
  const float* x;
  const float* weight;
};

// Short rows are taken in groups, so that their sums and roots overlap.
constexpr std::int64_t kGroup = 4;

// Writes each row's mean and inverse deviation to `moments`.
template <typename V>
SCONCE_INLINE inline void Measure(const Operands& in, Range rows,
                                  float* moments) {
  const std::int64_t width = in.form.width;
  const float share = 1 / static_cast<float>(width);
  for (std::int64_t i = rows.begin; i < rows.end; ++i) {
    V sum = 0.0f;
    ForEachVector<V>(in.form.centred ? width : 0,
                     [&](std::int64_t j, auto part) SCONCE_INLINE {
                       sum += part.Load(in.x + i * width + j);
                     });
    moments[2 * i] = SumOfLanes(sum) * share;
  }
  for (std::int64_t i = rows.begin; i < rows.end; ++i) {
    const float mean = moments[2 * i];
    V squares = 0.0f;
    ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
      const V distance = part.Load(in.x + i * width + j, mean) - mean;
      squares += distance * distance;
    });
    moments[2 * i + 1] =
        1 / __builtin_elementwise_sqrt(SumOfLanes(squares) * share +
                                       static_cast<float>(in.form.epsilon));
  }
}

void NormalizeRows(const Operands& in, const float* bias, Range rows,
                   float* moments, float* result) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    const std::int64_t width = in.form.width;
    for (std::int64_t first = rows.begin; first < rows.end; first += kGroup) {
      const std::int64_t end = std::min(first + kGroup, rows.end);
      Measure<V>(in, {first, end}, moments);
      for (std::int64_t i = first; i < end; ++i) {
        const float mean = moments[2 * i];
        const float scale = moments[2 * i + 1];
        ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
          V y = (part.Load(in.x + i * width + j) - mean) * scale;
          if (in.weight != nullptr) y *= part.Load(in.weight + j);
          if (bias != nullptr) y += part.Load(bias + j);
          part.Store(result + i * width + j, y);
        });
      }
    }
  });
}

// `result` may be `gradient`. Adds the weight's gradient to `sums`.
void DifferentiateRows(const Operands& in, const float* moments,
                       const float* gradient, Range rows, float* result,
                       float* sums) {
  Vectorized([=]<typename V>() SCONCE_INLINE {
    const std::int64_t width = in.form.width;
    const float share = 1 / static_cast<float>(width);
    for (std::int64_t i = rows.begin; i < rows.end; ++i) {
      const std::int64_t row = i * width;
      const float mean = moments[2 * i];
      const float scale = moments[2 * i + 1];
      V plain = 0.0f;
      V aligned = 0.0f;
      ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
        __builtin_prefetch(in.x + row + kGroup * width + j);
        const V normal = (part.Load(in.x + row + j, mean) - mean) * scale;
        V incoming = part.Load(gradient + row + j);
        if (in.weight != nullptr) {
          part.Store(sums + j, incoming * normal + part.Load(sums + j));
          incoming *= part.Load(in.weight + j);
        }
        plain += incoming;
        aligned += incoming * normal;
      });
      const float shift = in.form.centred ? SumOfLanes(plain) * share : 0;
      const float slope = SumOfLanes(aligned) * share * scale;
      ForEachVector<V>(width, [&](std::int64_t j, auto part) SCONCE_INLINE {
        V incoming = part.Load(gradient + row + j);
        if (in.weight != nullptr) incoming *= part.Load(in.weight + j);
        part.Store(
            result + row + j,
            (incoming - shift - (part.Load(in.x + row + j) - mean) * slope) *
                scale);
      });
    }
  });
}

class NormBackward : public KernelNode {
 public:
  enum : std::uint8_t { kInput, kWeight, kBias, kMoments };

  explicit NormBackward(const Form& form) : form_(form) {}

  std::string name() const override {
    return form_.centred ? "sconce::LayerNormBackward"
                         : "sconce::RmsNormBackward";
  }

 private:
  at::IntArrayRef RowShape(const at::Tensor& x) const {
    return x.sizes().slice(x.dim() - form_.dimensions);
  }

  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor x = Dense(Saved(kInput));
    const at::Tensor weight = Saved(kWeight);
    const at::Tensor moments = Saved(kMoments);
    const at::Tensor copy = given.is_contiguous() ? at::Tensor() : Dense(given);
    const at::Tensor& gradient = copy.defined() ? copy : given;
    const std::int64_t rows = x.numel() / form_.width;
    Tensors gradients = {RoomLike(gradient), {}, {}};
    if (Wants(kBias)) {
      gradients[kBias] = NewFloats(RowShape(x));
      SumColumns(Read(gradient), rows, form_.width, Write(gradients[kBias]));
    }
    const Operands operands = {form_, Read(x), Read(weight)};
    const int tasks = TasksFor(rows, RowsPerThread(form_.width));
    thread_local Scratch scratch;
    float* const sums = scratch.Floats(tasks * form_.width);
    float* const result = Write(gradients[kInput]);
    RunTasks(tasks, [&](int task) {
      // Neighbouring tasks' sums would fight over cache lines.
      thread_local Scratch own_scratch;
      float* const own = own_scratch.Floats(form_.width);
      std::fill_n(own, form_.width, 0.0f);
      DifferentiateRows(operands, Read(moments), Read(gradient),
                        ShareOf(rows, task, tasks), result, own);
      std::copy_n(own, form_.width, sums + task * form_.width);
    });
    if (Wants(kWeight)) {
      gradients[kWeight] = NewFloats(RowShape(x));
      SumColumns(sums, tasks, form_.width, Write(gradients[kWeight]));
    }
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate(
        {Saved(kInput), Saved(kWeight), Saved(kBias)}, gradient,
        [&](const Tensors& in) {
          const at::IntArrayRef shape = RowShape(in[kInput]);
          if (form_.centred)
            return at::layer_norm(in[kInput], shape, in[kWeight], in[kBias],
                                  form_.epsilon);
          return at::rms_norm(
              in[kInput], shape,
              in[kWeight].defined() ? std::optional(in[kWeight]) : std::nullopt,
              form_.epsilon);
        });
  }

  Form form_;
};

std::optional<at::Tensor> Normalize(const at::Tensor& x,
                                    c10::SymIntArrayRef shape,
                                    const at::Tensor& weight,
                                    const at::Tensor& bias, Form form) {
  form.dimensions = std::ssize(shape);
  if (!IsPlain(x) || shape.empty() || x.dim() < form.dimensions)
    return std::nullopt;
  const at::IntArrayRef row = x.sizes().slice(x.dim() - form.dimensions);
  const auto fits = [&](const at::Tensor& parameter) {
    return !parameter.defined() ||
           (IsPlain(parameter) && parameter.sizes() == row &&
            parameter.is_contiguous());
  };
  if (row != C10_AS_INTARRAYREF_SLOW(shape) || !fits(weight) || !fits(bias))
    return std::nullopt;
  form.width = c10::multiply_integers(row);
  const std::int64_t rows = x.numel() / form.width;
  const at::Tensor dense = Dense(x);
  const at::Tensor moments = NewFloats({rows, 2});
  at::Tensor result = NewFloats(x.sizes());
  ParallelFor(rows, RowsPerThread(form.width),
              [&](std::int64_t begin, std::int64_t end) {
                NormalizeRows({form, Read(dense), Read(weight)}, Read(bias),
                              {begin, end}, Write(moments), Write(result));
              });
  if (auto* node = Attach<NormBackward>(result, {&x, &weight, &bias}, form)) {
    for (const at::Tensor* saved : {&x, &weight, &bias, &moments})
      node->Save(*saved);
  }
  return result;
}

std::optional<at::Tensor> LayerNorm(const at::Tensor& x,
                                    c10::SymIntArrayRef shape,
                                    const std::optional<at::Tensor>& weight,
                                    const std::optional<at::Tensor>& bias,
                                    double epsilon, bool /*cudnn*/) {
  return Normalize(x, shape, weight.value_or(at::Tensor()),
                   bias.value_or(at::Tensor()), {.epsilon = epsilon});
}
const Replacement<at::_ops::layer_norm, LayerNorm> kLayerNorm;

std::optional<at::Tensor> RmsNorm(const at::Tensor& x,
                                  c10::SymIntArrayRef shape,
                                  const std::optional<at::Tensor>& weight,
                                  std::optional<double> epsilon) {
  return Normalize(
      x, shape, weight.value_or(at::Tensor()), {},
      {.centred = false,
       .epsilon = epsilon.value_or(std::numeric_limits<float>::epsilon())});
}
const Replacement<at::_ops::rms_norm, RmsNorm> kRmsNorm;

}  // namespace
}  // namespace sconce::internal::kernels
