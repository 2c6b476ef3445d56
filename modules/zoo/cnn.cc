#include <ATen/ops/max_pool2d.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "sconce/modules/classifier.h"
#include "sconce/modules/kernels/image/convolution.h"
#include "sconce/modules/layers/channels_last.h"
#include "sconce/modules/layers/dense_stack.h"
#include "sconce/modules/layers/fusion_guard.h"
#include "sconce/modules/zoo/cnn.pb.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

// Nullopt unless the kernel takes it. Surgery may have changed its options.
std::optional<at::Tensor> FusedStage(const torch::nn::Conv2dImpl& conv,
                                     const at::Tensor& x,
                                     at::MemoryFormat format) {
  const auto& options = conv.options;
  const auto* const padding =
      std::get_if<torch::ExpandingArray<2>>(&options.padding());
  constexpr std::array<std::int64_t, 2> kOnes = {1, 1};
  if (padding == nullptr || *options.stride() != kOnes ||
      *options.dilation() != kOnes || options.groups() != 1 ||
      !std::holds_alternative<torch::enumtype::kZeros>(
          options.padding_mode())) {
    return std::nullopt;
  }
  return internal::kernels::ConvPoolRelu(x, conv.weight, conv.bias, *padding,
                                         format);
}

class Cnn : public Classifier {
 public:
  using Config = CnnConfig;

  Cnn(const Config& config, const DataSpec& data) {
    FitToData(*this, data);
    const at::IntArrayRef image = data.input_shape;
    TORCH_CHECK(image.size() == 3,
                "a CNN needs images of [channels, height, width], but the "
                "data's samples are ",
                image);
    TORCH_CHECK(config.kernel_size() % 2 == 1, "kernel_size must be odd");
    std::int64_t channels = image[0];
    std::int64_t height = image[1];
    std::int64_t width = image[2];
    const auto convs = register_module("convs", std::make_shared<Module>());
    for (const std::int64_t outputs : config.channels()) {
      height /= 2;
      width /= 2;
      TORCH_CHECK(height > 0 && width > 0, "channels: ", config.channels_size(),
                  " poolings leave nothing of an image of ", image.slice(1));
      convs_.push_back(convs->AddChild(
          std::to_string(convs_.size()),
          ChannelsLastConv2d(
              torch::nn::Conv2dOptions(channels, outputs, config.kernel_size())
                  .padding(config.kernel_size() / 2))));
      channels = outputs;
    }
    fusion_.Remember(*convs);
    layers_ = AddChild("layers",
                       std::make_shared<DenseStack>(
                           LayerSizes{channels * height * width,
                                      OutputCount(config.num_classes(), data)},
                           config.hidden(), config.dropout()));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    at::Tensor x = input;
    const bool fuses = fusion_.can_fuse();
    for (const auto& conv : convs_) {
      // The last result is flattened, which is then free.
      const auto format = &conv == &convs_.back()
                              ? at::MemoryFormat::Contiguous
                              : at::MemoryFormat::ChannelsLast;
      auto fused = fuses ? FusedStage(*conv, x, format) : std::nullopt;
      // The two commute, and pooling first leaves ReLU a quarter of the work.
      x = fused.has_value() ? *std::move(fused)
                            : at::max_pool2d(conv(x), 2).relu();
    }
    return layers_(x);
  }

 private:
  std::vector<Child<torch::nn::Conv2dImpl>> convs_;
  internal::FusionGuard fusion_;
  Child<DenseStack> layers_;
};
SCONCE_REGISTER(Model, Cnn);

}  // namespace
}  // namespace sconce
