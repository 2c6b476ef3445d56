// What convolutional image models share.

#ifndef SCONCE_MODULES_LAYERS_IMAGE_LAYERS_H_
#define SCONCE_MODULES_LAYERS_IMAGE_LAYERS_H_

#include <torch/nn/init.h>
#include <torch/nn/modules/conv.h>

#include <cstdint>

#include "sconce/modules/data_spec.h"
#include "sconce/modules/layers/channels_last.h"

namespace sconce::internal {

// The channels of the data's images, or 3 without data. Throws unless they are
// images of at least `least_side` pixels each way.
inline std::int64_t ImageChannels(const DataSpec& data,
                                  std::int64_t least_side = 1) {
  const at::IntArrayRef image = data.input_shape;
  if (image.empty()) return 3;
  TORCH_CHECK(image.size() == 3,
              "this model needs images of [channels, height, width], but the "
              "data's samples are ",
              image);
  TORCH_CHECK(image[1] >= least_side && image[2] >= least_side, "images of ",
              image.slice(1), " are too small for these stages, which need ",
              least_side, " pixels a side; use fewer, or larger images");
  return image[0];
}

struct ConvShape {
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  bool bias = false;
};

// A channels-last convolution, padded so that only its stride shrinks an image.
// It starts with He's normal weights, and any bias at zero.
inline torch::nn::Conv2d HeConv2d(
    const ConvShape& shape, torch::nn::init::FanModeType fan = torch::kFanOut) {
  torch::nn::Conv2d conv = ChannelsLastConv2d(
      torch::nn::Conv2dOptions(shape.inputs, shape.outputs, shape.kernel)
          .stride(shape.stride)
          .padding(shape.kernel / 2)
          .groups(shape.groups)
          .bias(shape.bias));
  // LibTorch draws several times as fast into contiguous memory.
  conv->weight.detach().copy_(torch::nn::init::kaiming_normal_(
      at::empty(conv->weight.sizes()), 0, fan));
  if (shape.bias) torch::nn::init::zeros_(conv->bias);
  return conv;
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_IMAGE_LAYERS_H_
