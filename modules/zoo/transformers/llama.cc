#include <memory>
#include <string>

#include "sconce/modules/zoo/transformers/llama.pb.h"
#include "sconce/modules/zoo/transformers/llama_decoder.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

std::string PresetText(LlamaConfig::Preset preset) {
  const std::string second =
      "vocabulary_size: 32000 context: 4096 norm_epsilon: 1e-5 "
      "rope_theta: 10000 ";
  const std::string third =
      "vocabulary_size: 128256 heads: 32 key_value_heads: 8 "
      "norm_epsilon: 1e-5 rope_theta: 500000 ";
  switch (preset) {
    case LlamaConfig::LLAMA2_7B:
      return second +
             "layers: 32 width: 4096 heads: 32 feed_forward_width: 11008";
    case LlamaConfig::LLAMA2_13B:
      return second +
             "layers: 40 width: 5120 heads: 40 feed_forward_width: 13824";
    case LlamaConfig::LLAMA3_8B:
      return third +
             "layers: 32 width: 4096 feed_forward_width: 14336 context: 8192";
    case LlamaConfig::LLAMA3_2_1B:
      return third +
             "layers: 16 width: 2048 feed_forward_width: 8192 context: 131072 "
             "rope_scaling { factor: 32 } tie_embeddings: true";
    case LlamaConfig::SMOLLM2_135M:
      return "layers: 30 width: 576 heads: 9 key_value_heads: 3 "
             "feed_forward_width: 1536 vocabulary_size: 49152 context: 8192 "
             "norm_epsilon: 1e-5 rope_theta: 100000 tie_embeddings: true";
    default:
      return "layers: 4 width: 128 heads: 4 norm_epsilon: 1e-6 rope_theta: "
             "10000";
  }
}

std::shared_ptr<Decoder> MakeDecoder(const LlamaConfig& config) {
  LlamaOptions options = LlamaOptionsOf(config);
  options.attention.bias = config.architecture() == LlamaConfig::QWEN2;
  if (config.architecture() == LlamaConfig::QWEN3)
    options.attention.head_norm_epsilon = config.norm_epsilon();
  options.add_feed_forward = [config](Module& block) {
    const Child<GatedMlp> mlp = block.AddChild(
        "mlp", std::make_shared<GatedMlp>(
                   GatedMlp::Names{"gate_proj", "up_proj", "down_proj"},
                   config.width(), config.feed_forward_width()));
    return [mlp](const at::Tensor& x, const DecoderPass&) { return mlp(x); };
  };
  return MakeLlamaDecoder(options);
}

class Llama : public CausalModel {
 public:
  using Config = LlamaConfig;

  static std::shared_ptr<Model> Create(const Config& given,
                                       const DataSpec& data) {
    return std::make_shared<Llama>(
        CompletedLlama(given, PresetText(given.preset()), data), data);
  }

  Llama(const Config& config, const DataSpec& data)
      : CausalModel(config, data, "model", MakeDecoder(config)),
        config_(config) {}

  PublishedLayout published_layout() const override {
    PublishedLayout layout = CausalLayout("model");
    // Other families have the same tensors, and compute something else.
    const std::vector<Setting::Value> types[] = {
        {"llama", "mistral"}, {"qwen2"}, {"qwen3"}};
    layout.settings.insert(
        layout.settings.begin(),
        {config_.architecture() == Config::LLAMA ? "architecture, for Qwen"
                                                 : "architecture",
         {"model_type"},
         types[config_.architecture()]});
    AddLlamaLayout(LlamaOptionsOf(config_),
                   {.norm_epsilon = 1e-6, .rope_theta = 1e4}, layout);
    return layout;
  }

 private:
  Config config_;
};
SCONCE_REGISTER(Model, Llama);

}  // namespace
}  // namespace sconce::internal::transformer
