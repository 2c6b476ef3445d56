#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>
#include <torch/nn/utils/rnn.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/padding.h"
#include "sconce/modules/zoo/other/lstm.pb.h"
#include "sconce/modules/zoo/other/sequences.h"
#include "sconce/modules/zoo/over_preset.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/generate.h"
#include "sconce/modules/zoo/transformers/token_model.h"
#include "sconce/modules/zoo_entry.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
namespace tokens = internal::transformer;

// In the order of the enum.
constexpr const char* kPresets[] = {
    "hidden_size: 200 num_layers: 2 dropout: 0",
    "hidden_size: 650 num_layers: 2 dropout: 0.5",
    "hidden_size: 1500 num_layers: 2 dropout: 0.65",
};
static_assert(std::size(kPresets) == LstmConfig::Preset_ARRAYSIZE);

nn::Embedding Embeddings(const LstmConfig& config, const DataSpec& data) {
  nn::Embedding table(data.vocabulary_size, config.hidden_size());
  nn::init::uniform_(table->weight, -0.1, 0.1);
  return table;
}

nn::LSTM Layers(const LstmConfig& config, std::int64_t inputs) {
  return nn::LSTM(nn::LSTMOptions(inputs, config.hidden_size())
                      .num_layers(config.num_layers())
                      .dropout(config.num_layers() > 1 ? config.dropout() : 0)
                      .bidirectional(config.bidirectional())
                      .batch_first(true));
}

// LibTorch chooses the CPU's kernel by the input's type, before autocast
// changes it, and then fails on a processor that lacks the 16-bit kernel.
at::Tensor CastEarly(const at::Tensor& steps) {
  const bool casts = steps.is_cpu() && steps.scalar_type() == at::kFloat &&
                     at::autocast::is_autocast_enabled(at::kCPU);
  return casts ? steps.to(at::autocast::get_autocast_dtype(at::kCPU)) : steps;
}

class LstmClassifier : public Classifier, public PublishedWeights {
 public:
  LstmClassifier(const LstmConfig& config, const DataSpec& data)
      : directions_(config.bidirectional() ? 2 : 1) {
    FitToData(*this, data, {"attention_mask", "lengths"});
    TORCH_CHECK(!config.tie_weights(),
                "tie_weights is only for a language model");
    const std::int64_t width = config.hidden_size();
    if (data.vocabulary_size > 0) {
      encoder_ = AddChild("encoder", Embeddings(config, data));
    }
    dropout_ = AddChild("drop", nn::Dropout(config.dropout()));
    rnn_ = AddChild(
        "rnn", Layers(config, encoder_ ? width : internal::StepWidth(data)));
    decoder_ = AddChild("decoder",
                        nn::Linear(directions_ * width,
                                   OutputCount(config.num_classes(), data)));
  }

  at::Tensor Logits(const at::Tensor& input) override {
    return Head({{"input", input}});
  }

  TensorDict forward(const TensorDict& batch) override {
    return criterion().Outputs(Head(batch));
  }

  PublishedLayout published_layout() const override {
    return {.replaceable_heads = {"decoder"}};
  }

 protected:
  // cuDNN wants all the weights in one block of memory.
  void OnInit() override { rnn_->flatten_parameters(); }

 private:
  at::Tensor Head(const TensorDict& batch) {
    at::Tensor x = encoder_ ? tokens::TokensOf(batch)
                            : internal::AsSteps(batch.at("input"));
    std::optional<internal::PaddingLast> padding;
    if (const at::Tensor real = internal::RealSteps(batch, x.size(1));
        real.defined()) {
      x = padding.emplace(real).Apply(x);
    }
    if (encoder_) x = dropout_(encoder_(x));
    return decoder_(dropout_(LastStates(CastEarly(x), padding)));
  }

  // Returns the top layer's state after each direction's last real step.
  at::Tensor LastStates(const at::Tensor& x,
                        const std::optional<internal::PaddingLast>& padding) {
    if (padding && directions_ == 1) {
      return padding->LastOf(std::get<0>(rnn_(x)));
    }
    // The backward direction must start at each sequence's own end.
    const auto states =
        padding ? std::get<1>(rnn_->forward_with_packed_input(
                      nn::utils::rnn::pack_padded_sequence(
                          x, padding->lengths().clamp_min(1).cpu(),
                          /*batch_first=*/true, /*enforce_sorted=*/false)))
                : std::get<1>(rnn_(x));
    const at::Tensor top = std::get<0>(states).slice(0, -directions_);
    return top.transpose(0, 1).flatten(1);
  }

  std::int64_t directions_;
  Child<nn::EmbeddingImpl> encoder_;
  Child<nn::DropoutImpl> dropout_;
  Child<nn::LSTMImpl> rnn_;
  Child<nn::LinearImpl> decoder_;
};

class LstmLanguageModel : public tokens::TokenModel,
                          public CustomPrediction,
                          public GeneratesTokens {
 public:
  LstmLanguageModel(const LstmConfig& config, const DataSpec& data)
      : generate_(config.generate()),
        encoder_(AddChild("encoder", Embeddings(config, data))),
        dropout_(AddChild("drop", nn::Dropout(config.dropout()))),
        rnn_(AddChild("rnn", Layers(config, config.hidden_size()))) {
    tokens::KeepToVocabulary(data, generate_);
    TORCH_CHECK(!config.bidirectional(),
                "bidirectional would show a language model its targets");
    const at::Tensor weight = config.tie_weights()
                                  ? encoder_->weight
                                  : Embeddings(config, data)->weight;
    decoder_ = AddChild("decoder", std::make_shared<tokens::Projection>(
                                       weight, at::zeros({weight.size(0)})));
  }

  TensorDict forward(const TensorDict& batch) override {
    State state;
    const at::Tensor ids = tokens::TokensOf(batch);
    const at::Tensor real = tokens::RealTokensOf(batch);
    if (!real.defined()) return {{"logits", decoder_(Read(ids, state))}};
    const internal::PaddingLast padding(real);
    return {
        {"logits", decoder_(padding.Undo(Read(padding.Apply(ids), state)))}};
  }

  TensorDict Predict(const TensorDict& batch) override {
    const at::Tensor prompts = tokens::TokensOf(batch);
    const at::Tensor added = tokens::ForUnpaddedRows(
        prompts, tokens::RealTokensOf(batch),
        [this](const at::Tensor& rows) { return Continuations(rows); });
    return {{"tokens", at::cat({prompts, added}, 1)}};
  }

  PublishedLayout published_layout() const override { return {}; }

 protected:
  void OnInit() override { rnn_->flatten_parameters(); }

 private:
  using State = std::optional<std::tuple<at::Tensor, at::Tensor>>;

  at::Tensor Read(const at::Tensor& ids, State& state) {
    const auto [steps, last] = rnn_(CastEarly(dropout_(encoder_(ids))), state);
    state = last;
    return dropout_(steps);
  }

  at::Tensor Continuations(const at::Tensor& prompts) {
    State state;
    const auto next_logits = [&](const at::Tensor& ids) {
      return decoder_(
          Read(state ? ids.slice(1, -1) : ids, state).select(1, -1));
    };
    return tokens::Generate(prompts, prompts, generate_, next_logits,
                            token_listener())
        .slice(1, prompts.size(1));
  }

  GenerateConfig generate_;
  Child<nn::EmbeddingImpl> encoder_;
  Child<nn::DropoutImpl> dropout_;
  Child<nn::LSTMImpl> rnn_;
  Child<tokens::Projection> decoder_;
};

struct Lstm {
  using Config = LstmConfig;

  static std::shared_ptr<Model> Create(const Config& given,
                                       const DataSpec& data) {
    const Config config = internal::OverPreset(given, kPresets[given.preset()]);
    if (data.vocabulary_size > 0 && data.num_classes == 0 &&
        data.target_names.empty() && !config.has_num_classes()) {
      return std::make_shared<LstmLanguageModel>(config, data);
    }
    return std::make_shared<LstmClassifier>(config, data);
  }
};
SCONCE_REGISTER(Model, Lstm);

ZooEntry Tiny(const char* name, const std::string& fields,
              const DataSpec& data) {
  return ModelEntry(
      {.name = name,
       .config = "[sconce.lstm] { hidden_size: 16 " + fields + "}",
       .data = data});
}
SCONCE_ZOO_ENTRY(Tiny("lstm_classifier", "num_layers: 1",
                      {.input_shape = {9, 6}, .num_classes = 3}));
SCONCE_ZOO_ENTRY(Tiny("lstm_bidirectional", "bidirectional: true",
                      {.input_shape = {2, 9, 6}, .num_classes = 3}));
SCONCE_ZOO_ENTRY(Tiny("lstm_language_model", "tie_weights: true dropout: 0.1",
                      {.input_shape = {12}, .vocabulary_size = 30}));

}  // namespace
}  // namespace sconce
