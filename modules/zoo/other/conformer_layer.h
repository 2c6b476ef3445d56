#ifndef SCONCE_MODULES_ZOO_OTHER_CONFORMER_LAYER_H_
#define SCONCE_MODULES_ZOO_OTHER_CONFORMER_LAYER_H_

#include <ATen/ATen.h>
#include <torch/nn/init.h>
#include <torch/nn/modules.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/zoo/other/conformer.pb.h"

// All of these take and give [samples, steps, width].
namespace sconce::internal {

// Has the parameters of torch.nn.MultiheadAttention. LibTorch's own module
// lacks the fused kernels.
class PackedSelfAttention : public Module {
 public:
  PackedSelfAttention(std::int64_t width, std::int64_t heads, double dropout)
      : heads_(heads),
        dropout_(dropout),
        weight_(register_parameter(
            "in_proj_weight",
            torch::nn::init::xavier_uniform_(at::empty({3 * width, width})))),
        bias_(register_parameter("in_proj_bias", at::zeros({3 * width}))),
        out_(AddChild("out_proj", torch::nn::Linear(width, width))) {
    torch::nn::init::zeros_(out_->bias);
  }

  // `present` is [samples, steps], and false for padding.
  at::Tensor forward(const at::Tensor& x, std::optional<at::Tensor> present) {
    const auto parts = at::linear(x, weight_, bias_)
                           .unflatten(2, {3, heads_, -1})
                           .permute({2, 0, 3, 1, 4})
                           .unbind();
    if (present) present = present->unsqueeze(1).unsqueeze(1);
    const at::Tensor mixed = at::scaled_dot_product_attention(
        parts[0], parts[1], parts[2], present, is_training() ? dropout_ : 0);
    return out_(mixed.transpose(1, 2).flatten(2));
  }

 private:
  std::int64_t heads_;
  double dropout_;
  at::Tensor weight_;
  at::Tensor bias_;
  Child<torch::nn::LinearImpl> out_;
};

// The convolutions, under the names that a torch.nn.Sequential gives them. They
// alone take [samples, width, steps].
class ConvolutionStack : public Layer {
 public:
  explicit ConvolutionStack(const ConformerConfig& config) {
    namespace nn = torch::nn;
    const std::int64_t width = config.input_dim();
    const std::int64_t kernel = config.depthwise_conv_kernel_size();
    widen_ = AddChild("0", nn::Conv1d(width, 2 * width, 1));
    gate_ = AddChild("1", nn::GLU(nn::GLUOptions(1)));
    depthwise_ =
        AddChild("2", nn::Conv1d(nn::Conv1dOptions(width, width, kernel)
                                     .padding(kernel / 2)
                                     .groups(width)));
    if (config.use_group_norm()) {
      group_norm_ = AddChild("3", nn::GroupNorm(1, width));
    } else {
      batch_norm_ = AddChild("3", nn::BatchNorm1d(width));
    }
    activation_ = AddChild("4", nn::SiLU());
    narrow_ = AddChild("5", nn::Conv1d(width, width, 1));
    dropout_ = AddChild("6", nn::Dropout(config.dropout()));
  }

  at::Tensor forward(const at::Tensor& input) override {
    const at::Tensor x = depthwise_(gate_(widen_(input)));
    return dropout_(
        narrow_(activation_(group_norm_ ? group_norm_(x) : batch_norm_(x))));
  }

  // The kernel sees zeros for padding, as it does beyond a sequence's end, and
  // the norm's statistics leave it out.
  at::Tensor forward(const at::Tensor& input, const at::Tensor& present) {
    const at::Tensor x =
        depthwise_(gate_(widen_(input)) * present.unsqueeze(1));
    return dropout_(
        narrow_(activation_(group_norm_ ? GroupNormOfReal(x, present)
                                        : BatchNormOfReal(x, present))));
  }

 private:
  at::Tensor BatchNormOfReal(const at::Tensor& x, const at::Tensor& present) {
    if (!batch_norm_.module()->is_training()) return batch_norm_(x);
    // trainer.sync_batchnorm must get the real steps through aten::batch_norm.
    // Picking them makes the host wait for a GPU.
    if (internal::BatchNormOverride::current() != nullptr) {
      const at::Tensor steps = x.transpose(1, 2);
      const at::Tensor normed = batch_norm_(steps.index({present}));
      return normed.new_zeros(steps.sizes())
          .index_put_({present}, normed)
          .transpose(1, 2);
    }
    torch::nn::BatchNorm1dImpl& norm = *batch_norm_;
    const at::Tensor values = x.to(norm.weight.scalar_type());
    const at::Tensor counted = present.unsqueeze(1);
    const at::Tensor count = present.sum().to(values.scalar_type());
    const at::Tensor mean =
        (values * counted).sum(at::IntArrayRef{0, 2}) / count;
    const at::Tensor centred = values - mean.unsqueeze(1);
    const at::Tensor variance =
        (centred.square() * counted).sum(at::IntArrayRef{0, 2}) / count;
    {
      const at::NoGradGuard no_grad;
      const double momentum = norm.options.momentum().value_or(0);
      norm.running_mean.lerp_(mean, momentum);
      norm.running_var.lerp_(variance * count / (count - 1).clamp_min(1),
                             momentum);
      norm.num_batches_tracked += 1;
    }
    const at::Tensor scale =
        norm.weight * (variance + norm.options.eps()).rsqrt();
    return at::addcmul(norm.bias.unsqueeze(1), centred, scale.unsqueeze(1));
  }

  at::Tensor GroupNormOfReal(const at::Tensor& input,
                             const at::Tensor& present) {
    const torch::nn::GroupNormImpl& norm = *group_norm_;
    const at::Tensor x = input.to(norm.weight.scalar_type());
    const at::Tensor counted = present.unsqueeze(1);
    const at::Tensor count = counted.sum(2, /*keepdim=*/true).clamp_min(1);
    const auto mean = [&](const at::Tensor& values) {
      return (values.mean(1, /*keepdim=*/true) * counted)
                 .sum(2, /*keepdim=*/true) /
             count;
    };
    const at::Tensor centred = x - mean(x);
    return at::addcmul(
        norm.bias.unsqueeze(1), norm.weight.unsqueeze(1),
        centred * (mean(centred.square()) + norm.options.eps()).rsqrt());
  }

  Child<torch::nn::Conv1dImpl> widen_;
  Child<torch::nn::GLUImpl> gate_;
  Child<torch::nn::Conv1dImpl> depthwise_;
  // It has one of these two.
  Child<torch::nn::GroupNormImpl> group_norm_;
  Child<torch::nn::BatchNorm1dImpl> batch_norm_;
  Child<torch::nn::SiLUImpl> activation_;
  Child<torch::nn::Conv1dImpl> narrow_;
  Child<torch::nn::DropoutImpl> dropout_;
};

class ConformerConvolution : public Layer {
 public:
  explicit ConformerConvolution(const ConformerConfig& config)
      : norm_(AddChild("layer_norm",
                       torch::nn::LayerNorm(
                           torch::nn::LayerNormOptions({config.input_dim()})))),
        layers_(AddChild("sequential",
                         std::make_shared<ConvolutionStack>(config))) {}

  at::Tensor forward(const at::Tensor& input) override {
    return layers_(norm_(input).transpose(1, 2)).transpose(1, 2);
  }

  at::Tensor forward(const at::Tensor& input, const at::Tensor& present) {
    return layers_(norm_(input).transpose(1, 2), present).transpose(1, 2);
  }

 private:
  Child<torch::nn::LayerNormImpl> norm_;
  Child<ConvolutionStack> layers_;
};

class ConformerLayer : public Module {
 public:
  explicit ConformerLayer(const ConformerConfig& config)
      : convolution_first_(config.convolution_first()),
        first_(AddChild("ffn1", FeedForward(config))),
        attention_norm_(AddChild("self_attn_layer_norm", Norm(config))),
        attention_(AddChild(
            "self_attn",
            std::make_shared<PackedSelfAttention>(
                config.input_dim(), config.num_heads(), config.dropout()))),
        dropout_(AddChild("self_attn_dropout",
                          torch::nn::Dropout(config.dropout()))),
        convolution_(AddChild("conv_module",
                              std::make_shared<ConformerConvolution>(config))),
        second_(AddChild("ffn2", FeedForward(config))),
        final_norm_(AddChild("final_layer_norm", Norm(config))) {}

  at::Tensor forward(const at::Tensor& input,
                     const std::optional<at::Tensor>& present) {
    const auto convolve = [&](const at::Tensor& x) {
      return present ? convolution_(x, *present) : convolution_(x);
    };
    at::Tensor x = input.add(first_(input), 0.5);
    if (convolution_first_) x = x + convolve(x);
    x = x + dropout_(attention_(attention_norm_(x), present));
    if (!convolution_first_) x = x + convolve(x);
    return final_norm_(x.add(second_(x), 0.5));
  }

 private:
  static torch::nn::LayerNorm Norm(const ConformerConfig& config) {
    return torch::nn::LayerNorm(
        torch::nn::LayerNormOptions({config.input_dim()}));
  }

  static std::shared_ptr<Sequential> FeedForward(
      const ConformerConfig& config) {
    namespace nn = torch::nn;
    const nn::Linear widen(config.input_dim(), config.ffn_dim());
    const nn::Linear narrow(config.ffn_dim(), config.input_dim());
    auto outer = std::make_shared<Sequential>();
    outer->Append("sequential", std::make_shared<Sequential>(
                                    Norm(config), widen, nn::SiLU(),
                                    nn::Dropout(config.dropout()), narrow,
                                    nn::Dropout(config.dropout())));
    return outer;
  }

  bool convolution_first_;
  Child<Sequential> first_;
  Child<torch::nn::LayerNormImpl> attention_norm_;
  Child<PackedSelfAttention> attention_;
  Child<torch::nn::DropoutImpl> dropout_;
  Child<ConformerConvolution> convolution_;
  Child<Sequential> second_;
  Child<torch::nn::LayerNormImpl> final_norm_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ZOO_OTHER_CONFORMER_LAYER_H_
