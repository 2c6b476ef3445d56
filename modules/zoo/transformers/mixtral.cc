#include <ATen/ATen.h>

#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/zoo/transformers/llama_decoder.h"
#include "sconce/modules/zoo/transformers/mixtral.pb.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

std::string PresetText(MixtralConfig::Preset preset) {
  const std::string published =
      "experts: 8 key_value_heads: 8 vocabulary_size: 32000 ";
  switch (preset) {
    case MixtralConfig::MIXTRAL_8X7B:
      return published +
             "layers: 32 width: 4096 heads: 32 feed_forward_width: 14336 "
             "context: 32768";
    case MixtralConfig::MIXTRAL_8X22B:
      return published +
             "layers: 56 width: 6144 heads: 48 feed_forward_width: 16384 "
             "context: 65536";
    default:
      return "layers: 4 width: 128 heads: 4 experts: 4";
  }
}

at::Tensor Probabilities(const at::Tensor& router_logits) {
  return router_logits.softmax(-1, AtLeastFloat(router_logits.scalar_type()));
}

class RoutedExperts : public Module {
 public:
  explicit RoutedExperts(const MixtralConfig& config)
      : router_(AddChild("gate", NormalLinear(config.width(), config.experts(),
                                              /*bias=*/false))),
        experts_(AddBlocks<GatedMlp>(*this, "experts", config.experts(),
                                     GatedMlp::Names{"w1", "w3", "w2"},
                                     config.width(),
                                     config.feed_forward_width())),
        per_token_(config.experts_per_token()) {
    TORCH_CHECK(per_token_ <= config.experts(), "experts_per_token is ",
                per_token_, ", but there are only ", config.experts(),
                " experts");
  }

  at::Tensor forward(const at::Tensor& x, const DecoderPass& pass) {
    const at::Tensor logits = router_(x);
    if (const auto all = pass.router_logits.lock()) all->push_back(logits);
    const auto [shares, chosen] = Probabilities(logits).topk(per_token_);
    const at::Tensor results =
        Consult(x.flatten(0, 1), chosen.flatten()).unflatten(0, chosen.sizes());
    const at::Tensor weights = shares / shares.sum(-1, /*keepdim=*/true);
    return (results * weights.unsqueeze(-1)).sum(-2).to(x.scalar_type());
  }

 private:
  // Returns a row for each of `chosen`. Sorting them by expert gives each one a
  // single run of rows, and waits for the device only once.
  at::Tensor Consult(const at::Tensor& tokens, const at::Tensor& chosen) {
    const at::Tensor order = chosen.argsort(/*stable=*/true, 0, false);
    const at::Tensor counts = chosen.bincount({}, std::ssize(experts_)).cpu();
    const std::vector<at::Tensor> runs =
        tokens.index_select(0, order.div(per_token_, "floor"))
            .split_with_sizes(
                {counts.const_data_ptr<std::int64_t>(), experts_.size()});
    std::vector<at::Tensor> results;
    for (std::size_t i = 0; i < experts_.size(); ++i) {
      // In training an idle expert runs too, so that it has gradients, of zero.
      if (runs[i].size(0) > 0 || at::GradMode::is_enabled()) {
        results.push_back(experts_[i](runs[i]));
      }
    }
    return at::cat(results).index_select(0, order.argsort());
  }

  Child<torch::nn::LinearImpl> router_;
  std::vector<Child<GatedMlp>> experts_;
  std::int64_t per_token_;
};

std::shared_ptr<Decoder> MakeDecoder(const MixtralConfig& config) {
  LlamaOptions options = LlamaOptionsOf(config);
  options.add_feed_forward = [config](Module& block) {
    return block.AddChild("block_sparse_moe",
                          std::make_shared<RoutedExperts>(config));
  };
  return MakeLlamaDecoder(options);
}

// The Switch Transformer's penalty, over all layers' real tokens together.
// `logits` is [samples, layers, length, experts].
at::Tensor Imbalance(const at::Tensor& logits, const at::Tensor& real,
                     std::int64_t per_token) {
  const at::Tensor probabilities = Probabilities(logits);
  const at::Tensor chosen =
      at::zeros_like(probabilities)
          .scatter_(-1, std::get<1>(probabilities.topk(per_token)), 1);
  const auto mean = [&](const at::Tensor& values) {
    if (!real.defined()) return values.mean({0, 1, 2});
    const at::Tensor counted = real.ne(0).unsqueeze(-1);
    // A bare {0, 1} is ambiguous in a LibTorch that has named dimensions.
    return (values.mean(1) * counted).sum(at::IntArrayRef{0, 1}) /
           counted.sum().clamp_min(1);
  };
  return (mean(chosen) * mean(probabilities)).sum() * logits.size(-1);
}

class Mixtral : public CausalModel {
 public:
  using Config = MixtralConfig;

  static std::shared_ptr<Model> Create(const Config& given,
                                       const DataSpec& data) {
    return std::make_shared<Mixtral>(
        CompletedLlama(given, PresetText(given.preset()), data), data);
  }

  Mixtral(const Config& config, const DataSpec& data)
      : CausalModel(config, data, "model", MakeDecoder(config)),
        config_(config) {}

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    Loss loss = CausalModel::ComputeLoss(batch, outputs);
    if (config_.balance_weight() > 0) {
      loss.value = loss.value + config_.balance_weight() *
                                    Imbalance(outputs.at("router_logits"),
                                              RealTokensOf(batch),
                                              config_.experts_per_token());
    }
    return loss;
  }

  PublishedLayout published_layout() const override {
    PublishedLayout layout = CausalLayout("model");
    layout.settings.insert(
        layout.settings.begin(),
        {FixedSetting("model_type", "mixtral"),
         NumberSetting("experts_per_token", "num_experts_per_tok",
                       config_.experts_per_token(), 2)});
    AddLlamaLayout(LlamaOptionsOf(config_),
                   {.norm_epsilon = 1e-5, .rope_theta = 1e6}, layout);
    return layout;
  }

 private:
  Config config_;
};
SCONCE_REGISTER(Model, Mixtral);

}  // namespace
}  // namespace sconce::internal::transformer
