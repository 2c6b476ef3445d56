#include "sconce/modules/kernels/cuda/fused.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "sconce/modules/kernels/cuda/launch.h"
#include "sconce/modules/kernels/mode.h"

namespace sconce::internal::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// With fewer classes, a block for each row would be mostly idle.
constexpr std::int64_t kFewestClasses = 1024;
constexpr int kThreadsForClasses = 512;
constexpr int kWarpsForRows = 4;

bool IsOn(const at::Tensor& x) {
  return x.is_cuda() && FastKernels::enabled() &&
         at::autocast::is_autocast_enabled(at::kCUDA) &&
         at::isReducedFloatingType(at::autocast::get_autocast_dtype(at::kCUDA));
}

// Whether a kernel may read it 16 bytes at a time.
bool IsAligned(const at::Tensor& tensor, at::ScalarType type) {
  return tensor.is_cuda() && tensor.layout() == at::kStrided &&
         tensor.scalar_type() == type && tensor.numel() > 0 &&
         !tensor._fw_grad(/*level=*/0).defined() &&
         reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) % 16 == 0;
}

// Whether the gap after each row, the last one's too, lies in its storage.
bool HoldsWholeRows(const at::Tensor& matrix) {
  return matrix.stride(1) == 1 && matrix.stride(0) >= matrix.size(1) &&
         (matrix.storage_offset() + matrix.size(0) * matrix.stride(0)) *
                 matrix.element_size() <=
             static_cast<std::int64_t>(matrix.storage().nbytes());
}

// It converts to the address of a kernel's argument that points to the data.
class Data {
 public:
  explicit Data(const at::Tensor& tensor)
      : data_(tensor.defined() ? tensor.const_data_ptr() : nullptr) {}
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in a list of those.
  operator const void*() const { return static_cast<const void*>(&data_); }

 private:
  const void* data_;
};

at::Tensor AlignedCopy(const at::Tensor& gradient) {
  return !gradient.defined() || (gradient.is_contiguous() &&
                                 IsAligned(gradient, gradient.scalar_type()))
             ? gradient
             : gradient.clone(at::MemoryFormat::Contiguous);
}

// NOLINTBEGIN(readability-identifier-naming): LibTorch calls these.

// The first columns of a matrix whose others came from weights of zero, so that
// any gradient will do for them.
struct Unpad : torch::autograd::Function<Unpad> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& padded,
                            std::int64_t columns) {
    context->saved_data["width"] = padded.size(1);
    // Autograd forbids changes to a view that is made here, so this is none.
    return padded.new_empty({0}).set_(padded.storage(), padded.storage_offset(),
                                      {padded.size(0), columns},
                                      padded.strides());
  }

  static variable_list backward(AutogradContext* context,
                                const variable_list& gradients) {
    const at::Tensor& given = gradients.front();
    const std::int64_t width = context->saved_data["width"].toInt();
    const bool is_padded = !at::GradMode::is_enabled() &&
                           given.stride(0) == width && HoldsWholeRows(given);
    return {is_padded
                ? given.as_strided({given.size(0), width}, given.strides())
                : at::constant_pad_nd(given, {0, width - given.size(1)}),
            at::Tensor()};
  }
};

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& logits,
                            const at::Tensor& target) {
    const std::int64_t packs = logits.stride(0) / 8;
    const std::int64_t classes = logits.size(1);
    const at::Tensor log_sums =
        at::empty({logits.size(0)}, logits.options().dtype(at::kFloat));
    const at::Tensor losses = at::empty_like(log_sums);
    Launch(logits.device(), Over(logits, "CrossEntropy"),
           {Data(logits), &packs, &classes, Data(target), Data(log_sums),
            Data(losses)});
    context->save_for_backward({logits, target, log_sums});
    return losses.sum();
  }

  static variable_list backward(AutogradContext* context,
                                const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& logits = saved[0];
    const std::int64_t packs = logits.stride(0) / 8;
    const std::int64_t classes = logits.size(1);
    if (at::GradMode::is_enabled()) {
      const at::Tensor target = saved[1].unsqueeze(1);
      const at::Tensor is_target =
          at::arange(classes, target.options()) == target;
      return {(logits.softmax(1, at::kFloat) - is_target.to(at::kFloat)) *
                  (target >= 0) * gradients.front(),
              at::Tensor()};
    }
    const at::Tensor result = logits.new_empty({logits.size(0), packs * 8});
    Launch(logits.device(), Over(logits, "CrossEntropyBackward"),
           {Data(logits), &packs, &classes, Data(saved[1]), Data(saved[2]),
            Data(gradients.front()), Data(result)});
    return {result.narrow(1, 0, classes), at::Tensor()};
  }

  static CudaLaunch Over(const at::Tensor& logits, const char* kernel) {
    return {.kernel = kernel,
            .type = logits.scalar_type(),
            .blocks = logits.size(0),
            .threads = kThreadsForClasses};
  }
};

struct AddAndNorm : torch::autograd::Function<AddAndNorm> {
  static variable_list forward(AutogradContext* context, const at::Tensor& x,
                               const at::Tensor& weight,
                               const std::optional<at::Tensor>& added,
                               const std::optional<at::Tensor>& bias,
                               float epsilon, at::ScalarType type) {
    const std::int64_t width = x.size(-1);
    const std::int64_t rows = x.numel() / width;
    // Even without a branch `x` passes through, so that the backward pass can
    // add its two gradients.
    const at::Tensor sum = added.has_value() ? at::empty_like(x) : x.view_as(x);
    const at::Tensor normed = at::empty(x.sizes(), x.options().dtype(type));
    const at::Tensor moments = x.new_empty({rows, 2});
    Launch(x.device(),
           {.kernel = "AddLayerNorm",
            .type = type,
            .width = width,
            .blocks = (rows + kWarpsForRows - 1) / kWarpsForRows,
            .threads = 32 * kWarpsForRows},
           {Data(x), Data(added.value_or(at::Tensor())), Data(weight),
            Data(bias.value_or(at::Tensor())), &epsilon, &rows, Data(sum),
            Data(normed), Data(moments)});
    context->save_for_backward({added.has_value() ? sum : x, weight, moments});
    context->saved_data["adds"] = added.has_value();
    context->saved_data["shifts"] = bias.has_value();
    return {sum, normed};
  }

  static variable_list backward(AutogradContext* context,
                                const variable_list& gradients) {
    TORCH_CHECK(!at::GradMode::is_enabled(),
                "the fused layer norm has no second derivative; set "
                "trainer.stock_kernels");
    // Enough to fill a large GPU, and few enough to leave few partial sums.
    constexpr std::int64_t kMostBlocks = 396;
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& sum = saved[0];
    const std::int64_t width = sum.size(-1);
    const std::int64_t rows = sum.numel() / width;
    const std::int64_t blocks =
        std::min((rows + kWarpsForRows - 1) / kWarpsForRows, kMostBlocks);
    const at::Tensor of_sum = AlignedCopy(gradients[0]);
    const at::Tensor of_normed = AlignedCopy(gradients[1]);
    const at::Tensor to_x = at::empty_like(sum);
    const at::Tensor to_added = context->saved_data["adds"].toBool()
                                    ? at::empty_like(of_normed)
                                    : at::Tensor();
    const at::Tensor partials =
        sum.new_empty({blocks * kWarpsForRows, 2, width});
    Launch(
        sum.device(),
        {.kernel = "AddLayerNormBackward",
         .type = of_normed.scalar_type(),
         .width = width,
         .blocks = blocks,
         .threads = 32 * kWarpsForRows},
        {Data(sum), Data(saved[2]), Data(saved[1]), Data(of_sum),
         Data(of_normed), &rows, Data(to_x), Data(to_added), Data(partials)});
    const at::Tensor totals = partials.sum(0);
    return {to_x,
            totals[0],
            to_added,
            context->saved_data["shifts"].toBool() ? totals[1] : at::Tensor(),
            at::Tensor(),
            at::Tensor()};
  }
};

// NOLINTEND(readability-identifier-naming)

std::optional<at::Tensor> IfDefined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

}  // namespace

std::optional<at::Tensor> AlignedLinear(const at::Tensor& x,
                                        const at::Tensor& weight) {
  constexpr std::int64_t kAlignment = 128;
  // For fewer rows, as in generation, padding the weight costs more than it
  // saves.
  constexpr std::int64_t kFewestRows = 256;
  const std::int64_t outputs = weight.size(0);
  if (!IsOn(x) || x.dim() < 2 || outputs < kFewestClasses || outputs % 8 == 0 ||
      x.numel() < kFewestRows * x.size(-1) || x.size(-1) == 0 ||
      x._fw_grad(/*level=*/0).defined() || weight.scalar_type() != at::kFloat)
    return std::nullopt;
  const at::Tensor padded = at::constant_pad_nd(
      weight.to(at::autocast::get_autocast_dtype(at::kCUDA)),
      {0, 0, 0, kAlignment - outputs % kAlignment});
  return Unpad::apply(at::linear(x.flatten(0, -2), padded), outputs)
      .unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

std::optional<at::Tensor> CrossEntropySum(const at::Tensor& logits,
                                          const at::Tensor& target) {
  if (!IsOn(logits) || logits.dim() != 2 || logits.size(1) < kFewestClasses ||
      !IsAligned(logits, at::autocast::get_autocast_dtype(at::kCUDA)) ||
      logits.stride(0) % 8 != 0 || !HoldsWholeRows(logits) ||
      target.scalar_type() != at::kLong || target.device() != logits.device() ||
      !target.sizes().equals({logits.size(0)}))
    return std::nullopt;
  return CrossEntropy::apply(logits, target.contiguous());
}

std::optional<SumAndNorm> AddLayerNorm(const at::Tensor& x,
                                       const at::Tensor& added,
                                       const at::Tensor& weight,
                                       const at::Tensor& bias, double epsilon) {
  // A longer row does not fit a warp's registers.
  constexpr std::int64_t kMostWidth = 1280;
  if (!IsOn(x) || x.dim() < 2) return std::nullopt;
  const at::ScalarType type = at::autocast::get_autocast_dtype(at::kCUDA);
  const std::int64_t width = x.size(-1);
  const auto fits = [&](const at::Tensor& tensor, at::ScalarType its_type,
                        at::IntArrayRef shape) {
    return !tensor.defined() ||
           (IsAligned(tensor, its_type) && tensor.is_contiguous() &&
            tensor.sizes() == shape && tensor.device() == x.device());
  };
  if (width % 4 != 0 || width > kMostWidth || !fits(x, at::kFloat, x.sizes()) ||
      !fits(added, type, x.sizes()) || !fits(weight, at::kFloat, width) ||
      !fits(bias, at::kFloat, width))
    return std::nullopt;
  const variable_list results =
      AddAndNorm::apply(x, weight, IfDefined(added), IfDefined(bias),
                        static_cast<float>(epsilon), type);
  return SumAndNorm{results[0], results[1]};
}

}  // namespace sconce::internal::kernels
