#include <ATen/ATen.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/padding.h"
#include "sconce/modules/published_weights.h"
#include "sconce/modules/zoo/other/conformer.pb.h"
#include "sconce/modules/zoo/other/conformer_layer.h"
#include "sconce/modules/zoo/other/sequences.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

// In the order of the enum.
constexpr const char* kPresets[] = {
    "input_dim: 144 num_heads: 4 num_layers: 16",
    "input_dim: 256 num_heads: 4 num_layers: 16",
    "input_dim: 512 num_heads: 8 num_layers: 17",
};
static_assert(std::size(kPresets) == ConformerConfig::Preset_ARRAYSIZE);

ConformerConfig Resolve(const ConformerConfig& given) {
  ConformerConfig config =
      internal::OverPreset(given, kPresets[given.preset()]);
  if (!config.has_ffn_dim()) config.set_ffn_dim(4 * config.input_dim());
  TORCH_CHECK(config.input_dim() % config.num_heads() == 0, "input_dim, ",
              config.input_dim(), ", must be a multiple of num_heads, ",
              config.num_heads());
  TORCH_CHECK(config.depthwise_conv_kernel_size() % 2 == 1,
              "depthwise_conv_kernel_size must be odd");
  return config;
}

Loss CtcLoss(const TensorDict& batch, const at::Tensor& logits) {
  const at::Tensor& target = batch.at("target");
  TORCH_CHECK(target.dim() == 2,
              "ctc needs a row of labels for each sample, but the targets are ",
              target.sizes());
  const at::Tensor real = internal::RealSteps(batch, logits.size(1));
  const at::Tensor lengths =
      real.defined() ? real.ne(0).sum(1)
                     : at::full({logits.size(0)}, logits.size(1), at::kLong);
  const at::ScalarType wide =
      at::promote_types(logits.scalar_type(), at::kFloat);
  // CUDA's backward pass is not deterministic.
  const at::Device device = at::globalContext().deterministicAlgorithms()
                                ? at::kCPU
                                : logits.device();
  return {.value =
              at::ctc_loss(
                  logits.log_softmax(2, wide).transpose(0, 1).to(device),
                  target.clamp_min(0).to(device), lengths, target.gt(0).sum(1))
                  .to(logits.device())};
}

class Conformer : public Classifier, public PublishedWeights {
 public:
  using Config = ConformerConfig;

  Conformer(const Config& given, const DataSpec& data) : ctc_(given.ctc()) {
    FitToData(*this, data, {"attention_mask", "lengths"});
    const Config config = Resolve(given);
    const std::int64_t width = config.input_dim();
    ExpectNumbers(data);
    TORCH_CHECK(data.vocabulary_size == 0,
                "a conformer needs features, but the data holds tokens");
    if (!data.input_shape.empty() && internal::StepWidth(data) != width) {
      projection_ = AddChild(
          "projection", torch::nn::Linear(internal::StepWidth(data), width));
    }
    const auto layers =
        register_module("conformer_layers", std::make_shared<Module>());
    for (int i = 0; i < config.num_layers(); ++i) {
      layers_.push_back(
          layers->AddChild(std::to_string(i),
                           std::make_shared<internal::ConformerLayer>(config)));
    }
    const std::int64_t outputs =
        ctc_ ? ClassCount(config.num_classes(), data, HeadScope::kPosition)
             : OutputCount(config.num_classes(), data);
    head_ = AddChild("head", torch::nn::Linear(width, outputs));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    return Head({{"input", input}});
  }

  TensorDict forward(const TensorDict& batch) override {
    return criterion().Outputs(Head(batch));
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return ctc_ ? CtcLoss(batch, outputs.at("logits"))
                : Classifier::ComputeLoss(batch, outputs);
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& outputs) override {
    return ctc_ ? TensorDict() : Classifier::ComputeMetrics(batch, outputs);
  }

  // torchaudio's module is the layers alone.
  PublishedLayout published_layout() const override {
    return {.replaceable_heads = {"projection", "head"}};
  }

 private:
  at::Tensor Head(const TensorDict& batch) {
    at::Tensor x = internal::AsSteps(batch.at("input"));
    std::optional<at::Tensor> present;
    if (const at::Tensor real = internal::RealSteps(batch, x.size(1));
        real.defined()) {
      const internal::PaddingLast padding(real);
      x = padding.Apply(x);
      present = padding.real();
    }
    if (projection_) x = projection_(x);
    for (const auto& layer : layers_) x = layer(x, present);
    if (ctc_) return head_(x);
    if (!present) return head_(x.mean(1));
    const at::Tensor counted = present->unsqueeze(2);
    return head_((x * counted).sum(1) / counted.sum(1).clamp_min(1));
  }

  bool ctc_;
  Child<torch::nn::LinearImpl> projection_;
  std::vector<Child<internal::ConformerLayer>> layers_;
  Child<torch::nn::LinearImpl> head_;
};
SCONCE_REGISTER(Model, Conformer);

ZooEntry Tiny(const char* name, const std::string& fields,
              const std::vector<std::int64_t>& target_shape) {
  return ModelEntry(
      {.name = name,
       .config = "[sconce.conformer] { input_dim: 16 num_layers: 2 "
                 "depthwise_conv_kernel_size: 5 " +
                 fields + "}",
       .data = {.input_shape = {12, 10}, .num_classes = 5},
       .make_batch = [target_shape]() -> TensorDict {
         return {{"input", at::randn({3, 12, 10})},
                 {"lengths", at::arange(12, 6, -2, at::kLong)},
                 {"target", at::randint(1, 5, target_shape, at::kLong)}};
       }});
}
SCONCE_ZOO_ENTRY(Tiny("conformer_classifier", "", {3}));
SCONCE_ZOO_ENTRY(Tiny("conformer_ctc",
                      "ctc: true use_group_norm: true convolution_first: true",
                      {3, 4}));

}  // namespace
}  // namespace sconce
