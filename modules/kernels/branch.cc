#include "sconce/modules/kernels/branch.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <cmath>
#include <string>

#include "sconce/modules/kernels/attention_problem.h"
#include "sconce/modules/kernels/bf16.h"
#include "sconce/modules/kernels/dense.h"
#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/norm_rows.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

// What is saved. Those before kMoments are the inputs.
enum : std::uint8_t {
  kX,
  kNormWeight,
  kNormBias,
  kWidenWeight,
  kWidenBias,
  kNarrowWeight,
  kNarrowBias,
  kMoments,
  kNormed,
  // The activation's slopes, or attention's queries, keys and values.
  kWide,
  kInner,
  kNormalizers,
};

// All of a branch but its tensors.
struct Form {
  Form(const at::Tensor& x, const Branch& branch)
      : norm{.rows = x.numel() / x.size(-1),
             .width = x.size(-1),
             .centred = branch.norm.centred,
             .epsilon = branch.norm.epsilon},
        widen(branch.widen.weight, branch.widen.outputs_first),
        narrow(branch.narrow.weight, branch.narrow.outputs_first),
        is_bare(!branch.norm.weight.defined()) {}

  NormOperands NormOf(const at::Tensor& x, const at::Tensor& weight) const {
    NormOperands operands = norm;
    operands.x = Read(x);
    operands.weight = Read(weight);
    return operands;
  }

  NormOperands norm;
  DenseForm widen;
  DenseForm narrow;
  bool is_bare;
  // Between the products is attention, or else the curve.
  std::optional<AttentionProblem> attention;
  Curve curve = Curve::kGelu;
};

// Part `index` of contiguous rows that hold `parts` sets of heads.
template <typename Float>
Heads<Float> PartOf(const AttentionProblem& problem, Float* data, int index = 0,
                    int parts = 1) {
  const std::int64_t width = problem.heads * problem.form.width;
  return {data + index * width,
          {problem.form.queries * parts * width, problem.form.width,
           parts * width, 1}};
}

template <typename Float>
Triple<Float> ThirdsOf(const AttentionProblem& problem, Float* data) {
  return {PartOf(problem, data, 0, 3), PartOf(problem, data, 1, 3),
          PartOf(problem, data, 2, 3)};
}

at::Tensor StockBranch(const Form& form, const Tensors& in) {
  const auto linear = [&](const DenseForm& dense, const at::Tensor& x,
                          int weight) {
    return at::linear(x, dense.outputs_first ? in[weight] : in[weight].t(),
                      in[weight + 1]);
  };
  const NormOperands& norm = form.norm;
  at::Tensor y = in[kX];
  if (!form.is_bare) {
    y = norm.centred
            ? at::layer_norm(y, norm.width, in[kNormWeight], in[kNormBias],
                             norm.epsilon)
            : at::rms_norm(y, norm.width, in[kNormWeight], norm.epsilon);
  }
  y = linear(form.widen, y, kWidenWeight);
  if (form.attention) {
    y = y.unflatten(2, {3, form.attention->heads, -1}).transpose(1, 3);
    y = form.attention->Stock(y.unbind(2)).transpose(1, 2).flatten(2);
  } else {
    y = ApplyCurve(form.curve, y);
  }
  y = linear(form.narrow, y, kNarrowWeight);
  return form.is_bare ? y : in[kX] + y;
}

class BranchBackward : public KernelNode {
 public:
  explicit BranchBackward(Form form) : form_(std::move(form)) {}

  std::string name() const override {
    return form_.attention ? "sconce::AttentionBranchBackward"
                           : "sconce::FeedForwardBranchBackward";
  }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient = Dense(given);
    Tensors results(kMoments);
    AddParameters(form_.narrow, gradient, kInner, kNarrowWeight, results);
    const at::Tensor wide = WideGradient(gradient);
    AddParameters(form_.widen, wide, kNormed, kWidenWeight, results);
    if (!Wants(kX) && !Wants(kNormWeight) && !Wants(kNormBias)) return results;
    results[kX] = NewFloats(gradient.sizes());
    Multiply(form_.widen.InputGradient(
        Read(wide), form_.norm.rows, Saved(kWidenWeight), Write(results[kX])));
    if (form_.is_bare) return results;
    for (const int i : {kNormWeight, kNormBias}) {
      if (Wants(i)) results[i] = NewFloats({form_.norm.width});
    }
    DifferentiateNorm(form_.NormOf(Saved(kX), Saved(kNormWeight)),
                      Read(Saved(kMoments)), Read(results[kX]),
                      {.x = Write(results[kX]),
                       .weight = Write(results[kNormWeight]),
                       .bias = Write(results[kNormBias]),
                       .residual = Read(gradient)});
    return results;
  }

  // The gradients of a linear layer's weight, and of the bias that follows it.
  void AddParameters(const DenseForm& dense, const at::Tensor& gradient,
                     int input, int weight, Tensors& results) {
    const std::int64_t rows = form_.norm.rows;
    if (Wants(weight + 1))
      results[weight + 1] = dense.BiasGradient(Read(gradient), rows);
    if (Wants(weight))
      results[weight] = dense.WeightGradient(
          Read(gradient), rows, {Read(Saved(input)), dense.inputs});
  }

  at::Tensor WideGradient(const at::Tensor& gradient) {
    const at::Tensor wide = Saved(kWide);
    const at::Tensor weight = Saved(kNarrowWeight);
    at::Tensor inner = NewRows(gradient, form_.narrow.inputs);
    Product product = form_.narrow.InputGradient(
        Read(gradient), form_.norm.rows, weight, Write(inner));
    if (!form_.attention) product.factor = Read(wide);
    Multiply(product);
    if (!form_.attention) return inner;
    const AttentionProblem& problem = *form_.attention;
    at::Tensor result = NewFloats(wide.sizes());
    problem.Backward(ThirdsOf(problem, Read(wide)), Saved(kNormalizers),
                     PartOf(problem, Read(inner)),
                     ThirdsOf(problem, Write(result)));
    return result;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    Tensors inputs;
    for (int i = 0; i < kMoments; ++i) inputs.push_back(Saved(i));
    return Differentiate(inputs, gradient, [&](const Tensors& in) {
      return StockBranch(form_, in);
    });
  }

  Form form_;
};

// Nullopt unless all fits, with `ratio` wide features for each inner one.
std::optional<Form> FormOf(const at::Tensor& x, const Branch& branch,
                           int ratio) {
  const bool in_bf16 = FastKernels::enabled_but_for_bf16() && Bf16ProductsPay();
  if (!(in_bf16 || FastKernels::enabled()) || !IsPlain(x) || x.dim() < 2 ||
      !x.is_contiguous())
    return std::nullopt;
  const auto is_row = [&](const at::Tensor& row) {
    return !row.defined() ||
           (IsPlain(row) && row.sizes().equals({x.size(-1)}) &&
            row.is_contiguous());
  };
  const auto is_taken = [](const Branch::Linear& linear) {
    return DenseForm::Takes(linear.weight, linear.bias, linear.outputs_first);
  };
  if (!is_row(branch.norm.weight) || !is_row(branch.norm.bias) ||
      !is_taken(branch.widen) || !is_taken(branch.narrow)) {
    return std::nullopt;
  }
  Form form(x, branch);
  if (in_bf16) form.widen.terms = form.narrow.terms = Terms::kRounded;
  if (form.widen.inputs != x.size(-1) || form.narrow.outputs != x.size(-1) ||
      form.widen.outputs != ratio * form.narrow.inputs)
    return std::nullopt;
  return form;
}

at::Tensor Run(const Form& form, const at::Tensor& x, const Branch& branch) {
  const Branch::Linear& widen = branch.widen;
  const Branch::Linear& narrow = branch.narrow;
  RECORD_FUNCTION(form.attention ? "sconce::attention_branch"
                                 : "sconce::feed_forward_branch",
                  std::vector<c10::IValue>({x, widen.weight, narrow.weight}));
  const Inputs inputs = {
      &x,          &branch.norm.weight, &branch.norm.bias, &widen.weight,
      &widen.bias, &narrow.weight,      &narrow.bias};
  const std::int64_t rows = form.norm.rows;
  at::Tensor moments;
  at::Tensor normed = x;
  if (!form.is_bare) {
    moments = NewFloats({rows, 2});
    normed = NewFloats(x.sizes());
    Normalize(form.NormOf(x, branch.norm.weight), Read(branch.norm.bias),
              Write(moments), Write(normed));
  }

  const at::Tensor wide = NewRows(x, form.widen.outputs);
  const at::Tensor inner = form.attention || NeedsGradient(inputs)
                               ? NewRows(x, form.narrow.inputs)
                               : wide;
  const Product first =
      form.widen.Forward({Read(normed), form.widen.inputs}, rows, widen.weight,
                         widen.bias, Write(wide));
  at::Tensor normalizers;
  if (const auto& problem = form.attention) {
    Multiply(first);
    normalizers = problem->Forward(ThirdsOf(*problem, Read(wide)),
                                   PartOf(*problem, Write(inner)));
  } else {
    Multiply(first, [&, values = Write(inner)](Range some, Range columns) {
      TraceCurve(form.curve, first.c, values, first.c_stride, some, columns);
    });
  }

  at::Tensor result = NewFloats(x.sizes());
  Product second =
      form.narrow.Forward({Read(inner), form.narrow.inputs}, rows,
                          narrow.weight, narrow.bias, Write(result));
  if (!form.is_bare) second.addend = Read(x);
  Multiply(second);
  if (auto* node = Attach<BranchBackward>(result, inputs, form)) {
    for (const at::Tensor* input : inputs) node->Save(*input);
    node->Save(moments);
    node->Save(widen.weight.requires_grad() ? normed : at::Tensor());
    node->Save(wide);
    node->Save(narrow.weight.requires_grad() ? inner : at::Tensor());
    node->Save(normalizers);
  }
  return result;
}

}  // namespace

std::optional<at::Tensor> FeedForwardBranch(const at::Tensor& x,
                                            const Branch& branch, Curve curve) {
  std::optional<Form> form = FormOf(x, branch, 1);
  if (!form) return std::nullopt;
  form->curve = curve;
  return Run(*form, x, branch);
}

std::optional<at::Tensor> AttentionBranch(const at::Tensor& x,
                                          const Branch& branch,
                                          std::int64_t head_width, bool causal,
                                          std::optional<double> scale) {
  std::optional<Form> form = FormOf(x, branch, 3);
  if (!form || x.dim() != 3 || form->narrow.inputs % head_width != 0)
    return std::nullopt;
  const std::int64_t heads = form->narrow.inputs / head_width;
  const AttentionProblem problem = {
      .samples = x.size(0),
      .heads = heads,
      .groups = heads,
      .form = {.queries = x.size(1),
               .keys = x.size(1),
               .width = head_width,
               .causal = causal,
               .scale = static_cast<float>(
                   scale.value_or(1 / std::sqrt(head_width)))}};
  if (!problem.Suits()) return std::nullopt;
  form->attention = problem;
  return Run(*form, x, branch);
}

}  // namespace sconce::internal::kernels
