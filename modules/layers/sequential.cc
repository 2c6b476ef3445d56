#include "sconce/modules/layers/sequential.h"

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>

#include <cstddef>
#include <typeinfo>

#include "sconce/modules/kernels/epilogue.h"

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
         !slot.around_call;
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

}  // namespace

at::Tensor Sequential::forward(const at::Tensor& input) {
  at::Tensor x = input;
  for (std::size_t i = 0; i < calls_.size(); ++i) {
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
