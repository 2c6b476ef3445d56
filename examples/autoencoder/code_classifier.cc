#include <cstdint>

#include "sconce/base/status.h"
#include "sconce/examples/autoencoder/code_classifier.pb.h"
#include "sconce/modules/build.h"
#include "sconce/modules/classifier.h"
#include "sconce/modules/layer.h"
#include "sconce/registry/registry.h"

namespace sconce::examples {
namespace {

// The code is pooled to this side, whatever the encoder's strides are.
constexpr std::int64_t kSide = 7;

class CodeClassifier : public Classifier {
 public:
  using Config = CodeClassifierConfig;

  CodeClassifier(const Config& config, const DataSpec& data) {
    TORCH_CHECK(data.input_shape.size() == 3, "the encoder needs images");
    const LayerSizes sizes = {data.input_shape[0], config.code_channels()};
    encoder_ = AddChild("encoder",
                        OrThrow(BuildModule<Layer>(config.encoder(), sizes)));
    head_ = AddChild("head", torch::nn::Linear(sizes.outputs * kSide * kSide,
                                               data.num_classes));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    const at::Tensor code = encoder_(input);
    logger().Scalar("code_side", code.size(-1));
    return head_(at::adaptive_avg_pool2d(code, {kSide, kSide}).flatten(1));
  }

 private:
  Child<Layer> encoder_;
  Child<torch::nn::LinearImpl> head_;
};

SCONCE_REGISTER(Model, CodeClassifier);

}  // namespace
}  // namespace sconce::examples
