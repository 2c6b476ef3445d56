#include <ATen/ATen.h>
#include <torch/nn/modules/dropout.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/str_split.h"
#include "sconce/modules/kernels/mode.h"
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

// The names that an architecture has, in the order of the enum.
struct Names {
  EncoderOptions::Style style;
  const char* base;
  const char* encoder;
  // The layers of the head for masked tokens.
  const char* predictions;
  const char* dense;
  const char* norm;
  const char* decoder;
  // Those of the head for sequences.
  const char* pooler;
  const char* classifier;
};
constexpr Names kNames[] = {
    {EncoderOptions::Style::kBert, "bert", "encoder", "cls.predictions",
     "transform.dense", "transform.LayerNorm", "decoder", "bert.pooler.dense",
     "classifier"},
    {EncoderOptions::Style::kRoberta, "roberta", "encoder", "lm_head", "dense",
     "layer_norm", "decoder", "classifier.dense", "classifier.out_proj"},
    {EncoderOptions::Style::kDistilbert, "distilbert", "transformer", "",
     "vocab_transform", "vocab_layer_norm", "vocab_projector", "pre_classifier",
     "classifier"}};

// Adds a child under a dotted path, with any groups on the way.
template <typename Held>
auto AddAt(Module& parent, std::string_view path, const Held& child) {
  Module* owner = &parent;
  std::vector<std::string> names = absl::StrSplit(path, '.');
  for (const std::string& name : std::span(names).first(names.size() - 1)) {
    const auto children = owner->named_children();
    owner = children.contains(name) ? children[name]->as<Module>()
                                    : &AddGroup(*owner, name);
  }
  return owner->AddChild(names.back(), child);
}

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
  if (!config.has_classifier_dropout())
    config.set_classifier_dropout(config.dropout());
  TORCH_CHECK(config.architecture() != BertConfig::ROBERTA ||
                  config.has_padding_token(),
              "ROBERTA needs a padding_token");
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
      : context_(config.context()),
        first_position_(config.architecture() == BertConfig::ROBERTA
                            ? config.padding_token() + 1
                            : 0) {
    words_ =
        AddChild("word_embeddings",
                 NormalEmbedding(config.vocabulary_size(), config.width()));
    positions_ =
        AddChild("position_embeddings",
                 NormalEmbedding(first_position_ + context_, config.width()));
    if (config.architecture() != BertConfig::DISTILBERT)
      types_ = AddChild("token_type_embeddings",
                        NormalEmbedding(config.token_types(), config.width()));
    norm_ = AddChild("LayerNorm", MakeNorm(config));
    dropout_ = AddChild("dropout", nn::Dropout(config.dropout()));
    if (config.has_padding_token()) {
      words_->options.padding_idx(config.padding_token());
      word_embeddings().detach()[config.padding_token()].zero_();
    }
  }

  // With `packing`, the result is packed.
  at::Tensor forward(at::Tensor tokens, at::Tensor types,
                     const Packing* packing) {
    at::Tensor positions = PositionsOf(tokens, context_);
    if (first_position_ > 0) {
      // RoBERTa does not count its padding token, which has the position of its
      // own id.
      const at::Tensor counts = tokens.ne(first_position_ - 1);
      positions = counts.cumsum(1) * counts + (first_position_ - 1);
    }
    if (packing != nullptr) {
      positions = packing->Pack(positions.expand_as(tokens));
      tokens = packing->Pack(tokens);
      if (types.defined()) types = packing->Pack(types);
    }
    at::Tensor x = words_(tokens);
    if (types_) x = x + types_(types.defined() ? types : tokens.new_zeros({1}));
    return dropout_(norm_(x + positions_(positions)));
  }

  at::Tensor word_embeddings() const { return words_->weight; }

 private:
  Child<nn::EmbeddingImpl> words_;
  Child<nn::EmbeddingImpl> positions_;
  Child<nn::EmbeddingImpl> types_;
  Child<Norm> norm_;
  Child<nn::DropoutImpl> dropout_;
  std::int64_t context_;
  std::int64_t first_position_;
};

// The layers of the head for masked tokens.
struct PredictionLayers {
  PredictionLayers(Module& owner, const BertConfig& config,
                   const at::Tensor& word_embeddings)
      : activation(config.activation()) {
    const Names& names = kNames[config.architecture()];
    dense =
        AddAt(owner, names.dense, NormalLinear(config.width(), config.width()));
    norm = AddAt(owner, names.norm, MakeNorm(config));
    const at::Tensor bias = at::zeros({config.vocabulary_size()});
    // Published files have the decoder's bias under this name.
    if (config.architecture() != BertConfig::DISTILBERT)
      owner.register_parameter("bias", bias);
    decoder = AddAt(owner, names.decoder,
                    std::make_shared<Projection>(word_embeddings, bias));
  }

  at::Tensor operator()(const at::Tensor& x) const {
    return decoder(norm(Activate(activation, dense(x))));
  }

  Activation activation;
  Child<nn::LinearImpl> dense;
  Child<Norm> norm;
  Child<Projection> decoder;
};

class BertPredictions : public Module {
 public:
  BertPredictions(const BertConfig& config, const at::Tensor& word_embeddings)
      : layers_(*this, config, word_embeddings) {}

  at::Tensor forward(const at::Tensor& x) { return layers_(x); }

 private:
  PredictionLayers layers_;
};

class Bert : public TokenModel {
 public:
  using Config = BertConfig;

  Bert(const Config& config, const DataSpec& data)
      : config_(Completed(config, data)) {
    FitToData(*this, data, {"attention_mask", "lengths", "token_type_ids"});
    Module& base = AddGroup(*this, names().base);
    embeddings_ =
        base.AddChild("embeddings", std::make_shared<BertEmbeddings>(config_));
    encoder_ = base.AddChild(
        names().encoder,
        std::make_shared<Encoder>(EncoderOptionsOf(config_, names().style)));
    fusion_.Remember(base);
    const std::int64_t width = config_.width();
    const bool pools = config_.head() == Config::SEQUENCE_CLASSIFICATION;
    if (pools)
      pooler_ = AddAt(*this, names().pooler, NormalLinear(width, width));
    if (config_.head() == Config::QUESTION_ANSWERING) {
      answers_ = AddChild("qa_outputs", NormalLinear(width, 2));
    } else if (config_.head() != Config::MASKED_LANGUAGE_MODEL) {
      dropout_ = AddChild("dropout", nn::Dropout(config_.classifier_dropout()));
      classifier_ = AddAt(*this, pools ? names().classifier : "classifier",
                          NormalLinear(width, config_.num_classes()));
    } else if (config_.architecture() == Config::DISTILBERT) {
      predictions_ =
          PredictionLayers(*this, config_, embeddings_->word_embeddings());
    } else {
      predictions_ = AddAt(*this, names().predictions,
                           std::make_shared<BertPredictions>(
                               config_, embeddings_->word_embeddings()));
    }
  }

  TensorDict forward(const TensorDict& batch) override {
    if (config_.mask_probability() == 0 || !batch.contains("target")) {
      return Outputs(TokensOf(batch), batch, batch.Find("target"));
    }
    const MaskedTokens masked =
        MaskTokens(batch, {.probability = config_.mask_probability(),
                           .mask_token = config_.mask_token(),
                           .vocabulary_size = config_.vocabulary_size(),
                           .repeatable = !is_training()});
    TensorDict outputs = Outputs(masked.input, batch, &masked.target);
    outputs.Set("target", masked.target);
    return outputs;
  }

  PublishedLayout published_layout() const override {
    PublishedLayout layout = {
        .renames = {{"*.gamma", "*.weight"},
                    {"*.beta", "*.bias"},
                    {"*", absl::StrCat(names().base, ".*")}},
        .ignored = {"*embeddings.position_ids", "*embeddings.token_type_ids",
                    "*pooler.dense.*", "cls.*", "lm_head.*", "vocab_*",
                    "pre_classifier.*", "classifier.*", "qa_outputs.*"},
        .replaceable_heads = {"classifier", "qa_outputs"},
        .settings = EncoderSettings(EncoderOptionsOf(config_, names().style))};
    if (pooler_)
      layout.replaceable_heads = {config_.architecture() == Config::BERT
                                      ? "bert.pooler"
                                      : names().pooler,
                                  names().classifier};
    if (config_.architecture() == Config::ROBERTA)
      layout.settings.push_back(NumberSetting("padding_token", "pad_token_id",
                                              config_.padding_token(), 1));
    return layout;
  }

 private:
  const Names& names() const { return kNames[config_.architecture()]; }

  at::Tensor Pooled(const at::Tensor& first) {
    const at::Tensor x = pooler_(
        config_.architecture() == Config::ROBERTA ? dropout_(first) : first);
    return config_.architecture() == Config::DISTILBERT ? x.relu() : x.tanh();
  }

  TensorDict Outputs(at::Tensor tokens, const TensorDict& batch,
                     const at::Tensor* target) {
    at::Tensor types = OptionalPerToken(batch, "token_type_ids");
    at::Tensor real = RealTokensOf(batch);
    // Padding before a sequence would shift its positions and its first token.
    std::optional<PaddingLast> padding;
    if (real.defined()) {
      tokens = padding.emplace(real.ne(0).cumsum(1)).Apply(tokens);
      if (types.defined()) types = padding->Apply(types);
      real = padding->Apply(real);
    }
    // A pass that is recorded for ONNX has neither targets nor the fast
    // kernels, and cannot pack.
    std::shared_ptr<const Packing> packing;
    if (config_.pack() && real.defined() &&
        (batch.contains("target") || FastKernels::enabled()))
      packing = std::make_shared<Packing>(real);
    const bool only_first = pooler_ && MayKeepOnlyFirst(fusion_);
    at::Tensor states = encoder_(embeddings_(tokens, types, packing.get()),
                                 real, packing, only_first);
    if (pooler_)
      return criterion().Outputs(classifier_(
          dropout_(Pooled(packing && !only_first ? packing->FirstOf(states)
                                                 : states.select(1, 0)))));
    if (packing) states = packing->Unpack(states);
    if (padding) states = padding->Undo(states);
    if (predictions_)
      return HeadOutputs(predictions_, config_.vocabulary_size(), states,
                         target);
    return criterion().Outputs(answers_ ? answers_(states).transpose(1, 2)
                                        : classifier_(dropout_(states)));
  }

  Config config_;
  Child<BertEmbeddings> embeddings_;
  Child<Encoder> encoder_;
  FusionGuard fusion_;
  // Each head has some of these.
  TensorFunction predictions_;
  Child<nn::LinearImpl> answers_;
  Child<nn::LinearImpl> pooler_;
  Child<nn::DropoutImpl> dropout_;
  Child<nn::LinearImpl> classifier_;
};
SCONCE_REGISTER(Model, Bert);

}  // namespace
}  // namespace sconce::internal::transformer
