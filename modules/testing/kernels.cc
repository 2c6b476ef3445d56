#include "sconce/modules/testing/kernels.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <string>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

bool HasKernelNode(const torch::autograd::Node* node) {
  return node != nullptr &&
         (dynamic_cast<const KernelNode*>(node) != nullptr ||
          std::ranges::any_of(node->next_edges(), [](const auto& edge) {
            return HasKernelNode(edge.function.get());
          }));
}

// The result, the gradients, and if asked for those of the gradients' squares.
Tensors Evaluate(const Operation& operation, Tensors inputs, bool fast,
                 bool twice) {
  const at::ScalarType type = fast ? at::kFloat : at::kDouble;
  Tensors leaves;
  for (at::Tensor& input : inputs) {
    if (!input.is_floating_point()) continue;
    input = input.detach().to(type).requires_grad_();
    leaves.push_back(input);
  }
  const FastKernels kernels(fast);
  const at::Tensor result = operation(inputs);
  const at::Tensor seed = at::arange(result.numel(), at::kFloat)
                              .cos()
                              .view(result.sizes())
                              .to(type);
  Tensors all = torch::autograd::grad({result}, leaves, {seed}, twice, twice);
  if (twice) {
    at::Tensor squares = result.sum();
    for (const at::Tensor& gradient : all)
      squares = squares + gradient.square().sum();
    all = torch::autograd::grad({squares}, leaves);
  }
  all.insert(all.begin(), result);
  return all;
}

void ExpectClose(const Tensors& actual, const Tensors& expected,
                 double tolerance) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].sizes(), expected[i].sizes());
    if (expected[i].numel() == 0) continue;
    const at::Tensor wide = actual[i].to(at::kDouble);
    const double scale = std::max(
        1.0, expected[i].nan_to_num(0, 0, 0).abs().max().item<double>());
    EXPECT_TRUE(at::allclose(wide, expected[i], 0, tolerance * scale,
                             /*equal_nan=*/true))
        << "tensor " << i << " (0 is the result) is off by "
        << (wide - expected[i]).abs().max().item<double>() / scale;
  }
}

std::string ErrorOf(const std::function<void()>& call, bool fast) {
  const FastKernels kernels(fast);
  try {
    call();
  } catch (const c10::Error& error) {
    return error.msg();
  }
  return "";
}

}  // namespace

void ExpectMatchesAten(const Operation& operation, const Tensors& inputs,
                       const Comparison& comparison) {
  const Tensors expected = Evaluate(operation, inputs, false, false);
  const int former_threads = at::get_num_threads();
  for (const int threads : {3, 1}) {
    at::set_num_threads(threads);
    for (const InstructionSet set :
         {InstructionSet::kBaseline, InstructionSet::kAvx2,
          InstructionSet::kAvx512}) {
      SCOPED_TRACE(testing::Message()
                   << inputs[0].sizes() << ", instruction set "
                   << static_cast<int>(set) << ", threads " << threads);
      LimitInstructionSet(set);
      const Tensors actual = Evaluate(operation, inputs, true, false);
      EXPECT_EQ(HasKernelNode(actual[0].grad_fn().get()), comparison.replaced);
      ExpectClose(actual, expected, comparison.tolerance);
    }
  }
  {
    const at::NoGradGuard no_grad;
    const FastKernels kernels;
    ExpectClose({operation(inputs)}, {expected[0]}, comparison.tolerance);
  }
  if (comparison.second_derivatives) {
    SCOPED_TRACE("second derivatives");
    ExpectClose(Evaluate(operation, inputs, true, true),
                Evaluate(operation, inputs, false, true),
                10 * comparison.tolerance);
  }
  at::set_num_threads(former_threads);
}

void ExpectAtensError(const std::function<void()>& call) {
  const std::string expected = ErrorOf(call, false);
  EXPECT_NE(expected, "");
  EXPECT_EQ(ErrorOf(call, true), expected);
}

}  // namespace sconce::internal::kernels
