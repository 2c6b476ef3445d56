#include "sconce/modules/layers/sequential.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <typeinfo>
#include <utility>

#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/kernels/epilogue.h"
#include "sconce/modules/kernels/mode.h"

namespace sconce {
namespace {

using internal::ChildSlot;
using internal::kernels::Epilogue;

// Whether it holds just that type, and nothing is watching or changing its
// calls.
template <typename Type>
bool IsPlain(const ChildSlot& slot) {
  const torch::nn::Module& module = *slot.module;
  return typeid(module) == typeid(Type) && slot.tap_point->idle() &&
         !slot.around_call && !slot.adapter;
}

Epilogue::Activation ActivationAfter(const ChildSlot& slot,
                                     const ChildSlot& next) {
  namespace nn = torch::nn;
  if (IsPlain<nn::BatchNorm2dImpl>(slot) ||
      IsPlain<nn::BatchNorm1dImpl>(slot)) {
    if (IsPlain<nn::ReLUImpl>(next)) return Epilogue::Activation::kRelu;
    if (IsPlain<nn::SiLUImpl>(next)) return Epilogue::Activation::kSilu;
  }
  return Epilogue::Activation::kNone;
}

// Computes the first three of `slots` at once, if they are a linear layer, GELU
// and another that returns to the width of `x`.
std::optional<at::Tensor> FeedForward(
    std::span<const std::shared_ptr<const ChildSlot>> slots,
    const at::Tensor& x) {
  namespace nn = torch::nn;
  if (slots.size() < 3 || !IsPlain<nn::GELUImpl>(*slots[1]) ||
      !IsPlain<nn::LinearImpl>(*slots[0]) ||
      !IsPlain<nn::LinearImpl>(*slots[2]) ||
      slots[1]->module->as<nn::GELU>()->options.approximate() != "none")
    return std::nullopt;
  const nn::LinearImpl& widen = *slots[0]->module->as<nn::Linear>();
  const nn::LinearImpl& narrow = *slots[2]->module->as<nn::Linear>();
  // The kernel keeps `x`, which may be changed in place after a frozen layer.
  if (!internal::FastKernels::enabled() || !widen.weight.requires_grad())
    return std::nullopt;
  return internal::kernels::FeedForwardBranch(
      x, {{}, {widen.weight, widen.bias}, {narrow.weight, narrow.bias}},
      internal::kernels::Curve::kGelu);
}

}  // namespace

at::Tensor Sequential::forward(const at::Tensor& input) {
  at::Tensor x = input;
  for (std::size_t i = 0; i < calls_.size(); ++i) {
    if (auto y = FeedForward(std::span(slots_).subspan(i), x)) {
      x = *std::move(y);
      i += 2;
      continue;
    }
    const auto activation = i + 1 < calls_.size()
                                ? ActivationAfter(*slots_[i], *slots_[i + 1])
                                : Epilogue::Activation::kNone;
    if (activation == Epilogue::Activation::kNone) {
      x = calls_[i](x);
      continue;
    }
    const Epilogue epilogue(activation);
    x = calls_[i](x);
    if (epilogue.is_done()) ++i;
  }
  return x;
}

}  // namespace sconce
