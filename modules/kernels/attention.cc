// Attention, with masks and dropout, and on packed sequences.

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <ATen/record_function.h>

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/kernels/attention_problem.h"
#include "sconce/modules/kernels/dropout_mask.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/packed_attention.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

template <typename Float>
Heads<Float> HeadsOf(Float* data, const at::Tensor& x) {
  return {data, {x.stride(0), x.stride(1), x.stride(2), x.stride(3)}};
}

// With the dimensions in the order of `like`'s, as ATen's result has them.
at::Tensor NewHeads(const at::Tensor& like) {
  const std::vector<std::int64_t> strides =
      at::infer_dense_strides(like.sizes(), like.strides());
  return strides.back() == 1 ? at::Tensor(at::detail::empty_strided_cpu(
                                   like.sizes(), strides, at::kFloat))
                             : NewFloats(like.sizes());
}

class AttentionBackward : public KernelNode {
 public:
  explicit AttentionBackward(AttentionProblem problem)
      : problem_(std::move(problem)) {}

  std::string name() const override { return "sconce::AttentionBackward"; }

 private:
  Tensors Backward(const at::Tensor& gradient) override {
    const Tensors inputs = {Saved(0), Saved(1), Saved(2)};
    Tensors results;
    Triple<const float> in;
    Triple<float> out;
    for (int i = 0; i < 3; ++i) {
      results.push_back(NewHeads(inputs[i]));
      in[i] = HeadsOf(Read(inputs[i]), inputs[i]);
      out[i] = HeadsOf(Write(results[i]), results[i]);
    }
    problem_.Backward(in, Saved(3), HeadsOf(Read(gradient), gradient), out);
    return results;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate({Saved(0), Saved(1), Saved(2)}, gradient,
                         [&](const Tensors& in) { return problem_.Stock(in); });
  }

  AttentionProblem problem_;
};

AttentionProblem ProblemOf(const at::Tensor& q, const at::Tensor& k,
                           bool causal, std::optional<double> scale) {
  return {.samples = q.size(0),
          .heads = q.size(1),
          .groups = k.size(1),
          .form = {.queries = q.size(2),
                   .keys = k.size(2),
                   .width = q.size(3),
                   .causal = causal,
                   .scale = static_cast<float>(
                       scale.value_or(1 / std::sqrt(q.size(3))))}};
}

// Returns an additive copy, or nothing for a mask that ATen must have.
at::Tensor MaskFor(const AttentionProblem& problem, const at::Tensor& mask) {
  const std::vector<std::int64_t> shape = {
      problem.samples, problem.heads, problem.form.queries, problem.form.keys};
  if (problem.form.causal || NeedsGradient({&mask}) || mask.dim() < 2 ||
      !at::is_expandable_to(mask.sizes(), shape))
    return {};
  if (IsPlain(mask)) return mask.detach().clone().expand(shape);
  if (!IsPlain(mask, at::kBool)) return {};
  return at::full(mask.sizes(), -std::numeric_limits<float>::infinity(),
                  at::kFloat)
      .masked_fill_(mask, 0)
      .expand(shape);
}

at::Tensor Attend(AttentionProblem problem, double dropout, const at::Tensor& q,
                  const at::Tensor& k, const at::Tensor& v) {
  problem.form.dropout = static_cast<float>(dropout);
  if (dropout > 0) problem.form.seed = DrawSeed();
  at::Tensor result = NewHeads(q);
  const at::Tensor normalizers = problem.Forward(
      {HeadsOf(Read(q), q), HeadsOf(Read(k), k), HeadsOf(Read(v), v)},
      HeadsOf(Write(result), result));
  if (auto* node = Attach<AttentionBackward>(result, {&q, &k, &v}, problem)) {
    for (const at::Tensor* saved : {&q, &k, &v, &normalizers})
      node->Save(*saved);
  }
  return result;
}

std::optional<at::Tensor> Attention(const at::Tensor& q, const at::Tensor& k,
                                    const at::Tensor& v,
                                    const std::optional<at::Tensor>& mask,
                                    double dropout, bool causal,
                                    std::optional<double> scale, bool grouped) {
  if (!(dropout >= 0 && static_cast<float>(dropout) < 1) || !IsPlain(q) ||
      !IsPlain(k) || !IsPlain(v) || q.dim() != 4 || k.dim() != 4 ||
      k.sizes() != v.sizes() || k.size(0) != q.size(0) ||
      k.size(3) != q.size(3) ||
      (grouped ? q.size(1) % k.size(1) != 0 : q.size(1) != k.size(1))) {
    return std::nullopt;
  }
  AttentionProblem problem = ProblemOf(q, k, causal, scale);
  const std::int64_t weights = q.numel() / q.size(3) * k.size(2);
  if (!problem.Suits() || (dropout > 0 && weights < kFewestToDrop))
    return std::nullopt;
  if (mask.has_value()) {
    problem.mask = MaskFor(problem, *mask);
    if (!problem.mask.defined()) return std::nullopt;
  }
  return Attend(std::move(problem), dropout, q, k, v);
}
const Replacement<at::_ops::scaled_dot_product_attention, Attention> kAttention;

}  // namespace

std::optional<at::Tensor> PackedAttention(
    const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
    const PackedAttentionOptions& options) {
  if (!FastKernels::enabled() || !IsPlain(q) || !IsPlain(k) || !IsPlain(v))
    return std::nullopt;
  RECORD_FUNCTION("sconce::packed_attention",
                  std::vector<c10::IValue>({q, k, v}));
  AttentionProblem problem = ProblemOf(q, k, options.causal, options.scale);
  problem.starts = options.starts;
  problem.samples = std::ssize(options.starts) - 1;
  return Attend(std::move(problem), options.dropout, q, k, v);
}

}  // namespace sconce::internal::kernels
