#include <ATen/ATen.h>
#include <torch/nn/modules/dropout.h>

#include <memory>
#include <optional>
#include <string>

#include "sconce/modules/layers/padding.h"
#include "sconce/modules/zoo/transformers/bert.pb.h"
#include "sconce/modules/zoo/transformers/encoder.h"
#include "sconce/modules/zoo/transformers/family.h"
#include "sconce/modules/zoo/transformers/masking.h"
#include "sconce/modules/zoo/transformers/token_model.h"
#include "sconce/registry/registry.h"

namespace sconce::internal::transformer {
namespace {

namespace nn = torch::nn;

constexpr auto kStyle = EncoderOptions::Style::kBert;

std::string PresetText(BertConfig::Preset preset) {
  const std::string tokens =
      "vocabulary_size: 30522 context: 512 padding_token: 0 mask_token: 103 ";
  switch (preset) {
    case BertConfig::BASE:
      return tokens + "layers: 12 width: 768 heads: 12";
    case BertConfig::LARGE:
      return tokens + "layers: 24 width: 1024 heads: 16";
    default:
      return "layers: 4 width: 128 heads: 4";
  }
}

void CompleteMasking(BertConfig& config, const DataSpec& data) {
  if (config.head() != BertConfig::MASKED_LANGUAGE_MODEL) {
    TORCH_CHECK(config.mask_probability() == 0,
                "mask_probability is only for MASKED_LANGUAGE_MODEL");
  } else if (!config.has_mask_probability() && data.vocabulary_size > 0 &&
             !data.has_labelled_tokens()) {
    // The next token is there to be read, so predicting it would teach nothing.
    config.set_mask_probability(0.15);
  }
  if (config.mask_probability() == 0 || config.has_mask_token()) return;
  TORCH_CHECK(data.vocabulary_size > 0,
              "the data has no vocabulary, so mask_token must be set");
  config.set_mask_token(data.vocabulary_size);
  if (!config.has_vocabulary_size()) {
    config.set_vocabulary_size(data.vocabulary_size + 1);
  }
}

HeadKind KindOf(BertConfig::Head head) {
  if (head == BertConfig::SEQUENCE_CLASSIFICATION) return HeadKind::kSequence;
  return head == BertConfig::TOKEN_CLASSIFICATION ? HeadKind::kEachToken
                                                  : HeadKind::kOther;
}

BertConfig Completed(const BertConfig& given, const DataSpec& data) {
  ExpectTokens(data);
  BertConfig config = OverPreset(given, PresetText(given.preset()));
  CompleteMasking(config, data);
  config = CompletedForTokens(config, "", data);
  CompleteClassicBlock(config);
  config.set_num_classes(
      HeadSize(KindOf(config.head()), config.num_classes(), data));
  CheckToken("padding_token", config.padding_token(), config.vocabulary_size());
  if (config.mask_probability() > 0) {
    CheckToken("mask_token", config.mask_token(), config.vocabulary_size());
  }
  return config;
}

std::shared_ptr<Norm> MakeNorm(const BertConfig& config) {
  return std::make_shared<Norm>(config.width(), config.norm_epsilon());
}

class BertEmbeddings : public Module {
 public:
  explicit BertEmbeddings(const BertConfig& config)
      : words_(AddChild(
            "word_embeddings",
            NormalEmbedding(config.vocabulary_size(), config.width()))),
        positions_(AddChild("position_embeddings",
                            NormalEmbedding(config.context(), config.width()))),
        types_(AddChild("token_type_embeddings",
                        NormalEmbedding(config.token_types(), config.width()))),
        norm_(AddChild("LayerNorm", MakeNorm(config))),
        dropout_(AddChild("dropout", nn::Dropout(config.dropout()))),
        context_(config.context()) {
    if (config.has_padding_token()) {
      words_->options.padding_idx(config.padding_token());
      word_embeddings().detach()[config.padding_token()].zero_();
    }
  }

  at::Tensor forward(const at::Tensor& tokens, const at::Tensor& types) {
    at::Tensor x = words_(tokens);
    x = x + types_(types.defined() ? types : tokens.new_zeros({1}));
    return dropout_(norm_(x + EmbedPositions(positions_, context_, tokens)));
  }

  at::Tensor word_embeddings() const { return words_->weight; }

 private:
  Child<nn::EmbeddingImpl> words_;
  Child<nn::EmbeddingImpl> positions_;
  Child<nn::EmbeddingImpl> types_;
  Child<Norm> norm_;
  Child<nn::DropoutImpl> dropout_;
  std::int64_t context_;
};

class BertPredictions : public Module {
 public:
  BertPredictions(const BertConfig& config, const at::Tensor& word_embeddings)
      : activation_(config.activation()) {
    Module& transform = AddGroup(*this, "transform");
    dense_ = transform.AddChild("dense",
                                NormalLinear(config.width(), config.width()));
    norm_ = transform.AddChild("LayerNorm", MakeNorm(config));
    // Published files have the decoder's bias under this name.
    const at::Tensor bias =
        register_parameter("bias", at::zeros({config.vocabulary_size()}));
    decoder_ = AddChild("decoder",
                        std::make_shared<Projection>(word_embeddings, bias));
  }

  at::Tensor forward(const at::Tensor& x) {
    return decoder_(norm_(Activate(activation_, dense_(x))));
  }

 private:
  Activation activation_;
  Child<nn::LinearImpl> dense_;
  Child<Norm> norm_;
  Child<Projection> decoder_;
};

class Bert : public TokenModel {
 public:
  using Config = BertConfig;

  Bert(const Config& config, const DataSpec& data)
      : config_(Completed(config, data)) {
    FitToData(*this, data, {"attention_mask", "lengths", "token_type_ids"});
    Module& bert = AddGroup(*this, "bert");
    embeddings_ =
        bert.AddChild("embeddings", std::make_shared<BertEmbeddings>(config_));
    encoder_ = bert.AddChild("encoder", std::make_shared<Encoder>(
                                            EncoderOptionsOf(config_, kStyle)));
    const std::int64_t width = config_.width();
    if (config_.head() == Config::SEQUENCE_CLASSIFICATION) {
      pooler_ = AddGroup(bert, "pooler")
                    .AddChild("dense", NormalLinear(width, width));
    }
    if (config_.head() == Config::MASKED_LANGUAGE_MODEL) {
      predictions_ =
          AddGroup(*this, "cls")
              .AddChild("predictions",
                        std::make_shared<BertPredictions>(
                            config_, embeddings_->word_embeddings()));
    } else if (config_.head() == Config::QUESTION_ANSWERING) {
      answers_ = AddChild("qa_outputs", NormalLinear(width, 2));
    } else {
      dropout_ = AddChild("dropout", nn::Dropout(config_.dropout()));
      classifier_ =
          AddChild("classifier", NormalLinear(width, config_.num_classes()));
    }
  }

  TensorDict forward(const TensorDict& batch) override {
    if (config_.mask_probability() == 0 || !batch.contains("target")) {
      return criterion().Outputs(Logits(TokensOf(batch), batch));
    }
    const MaskedTokens masked =
        MaskTokens(batch, {.probability = config_.mask_probability(),
                           .mask_token = config_.mask_token(),
                           .vocabulary_size = config_.vocabulary_size(),
                           .repeatable = !is_training()});
    return {{"logits", Logits(masked.input, batch)}, {"target", masked.target}};
  }

  PublishedLayout published_layout() const override {
    return {.renames = {{"*.gamma", "*.weight"},
                        {"*.beta", "*.bias"},
                        {"*", "bert.*"}},
            .ignored = {"*embeddings.position_ids", "*pooler.dense.*", "cls.*",
                        "classifier.*", "qa_outputs.*"},
            .replaceable_heads = {"bert.pooler", "classifier", "qa_outputs"},
            .settings = EncoderSettings(EncoderOptionsOf(config_, kStyle))};
  }

 private:
  at::Tensor Logits(at::Tensor tokens, const TensorDict& batch) {
    at::Tensor types = OptionalPerToken(batch, "token_type_ids");
    at::Tensor real = RealTokensOf(batch);
    // Padding before a sequence would shift its positions and its first token.
    std::optional<PaddingLast> padding;
    if (real.defined()) {
      tokens = padding.emplace(real.ne(0).cumsum(1)).Apply(tokens);
      if (types.defined()) types = padding->Apply(types);
      real = padding->Apply(real);
    }
    at::Tensor states = encoder_(embeddings_(tokens, types), real);
    if (padding && !pooler_) states = padding->Undo(states);
    if (predictions_) return predictions_(states);
    if (answers_) return answers_(states).transpose(1, 2);
    return classifier_(
        dropout_(pooler_ ? pooler_(states.select(1, 0)).tanh() : states));
  }

  Config config_;
  Child<BertEmbeddings> embeddings_;
  Child<Encoder> encoder_;
  // Each head has some of these.
  Child<BertPredictions> predictions_;
  Child<nn::LinearImpl> answers_;
  Child<nn::LinearImpl> pooler_;
  Child<nn::DropoutImpl> dropout_;
  Child<nn::LinearImpl> classifier_;
};
SCONCE_REGISTER(Model, Bert);

}  // namespace
}  // namespace sconce::internal::transformer
