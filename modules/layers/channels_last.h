#ifndef SCONCE_MODULES_LAYERS_CHANNELS_LAST_H_
#define SCONCE_MODULES_LAYERS_CHANNELS_LAST_H_

#include <torch/nn/modules/conv.h>

namespace sconce {

// A convolution whose weight, and so whose output, has the channels innermost,
// which is the faster layout. Flatten its output with `reshape` or `flatten`;
// `view` would fail.
inline torch::nn::Conv2d ChannelsLastConv2d(
    const torch::nn::Conv2dOptions& options) {
  torch::nn::Conv2d conv(options);
  // Not `contiguous`, which leaves a weight of one input channel as it is.
  conv->weight.set_data(
      conv->weight.detach().clone(at::MemoryFormat::ChannelsLast));
  return conv;
}

}  // namespace sconce

#endif  // SCONCE_MODULES_LAYERS_CHANNELS_LAST_H_
