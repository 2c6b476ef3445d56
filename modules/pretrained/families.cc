#include "sconce/modules/pretrained/families.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/base/files.h"
#include "sconce/base/json_object.h"
#include "sconce/config/load.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/modules/zoo/vision/resnet.pb.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;

// A field takes the value at `key`, or else the default of Transformers' class.
// Without one it stays unset.
struct Field {
  const char* name;
  const char* key;
  Json otherwise = nullptr;
};

Json Fields(const Json& config, std::initializer_list<Field> fields) {
  Json family = Json::object();
  for (const Field& field : fields) {
    const Json value = ValueOr(config, field.key, field.otherwise);
    if (!value.is_null()) family[field.name] = value;
  }
  return family;
}

std::string Activation(const Json& config, const char* key,
                       const char* otherwise) {
  const std::map<std::string, std::string> kinds = {
      {"gelu", "GELU"},           {"gelu_python", "GELU"},
      {"gelu_new", "GELU_TANH"},  {"gelu_pytorch_tanh", "GELU_TANH"},
      {"gelu_fast", "GELU_TANH"}, {"relu", "RELU"},
      {"silu", "SILU"},           {"swish", "SILU"}};
  const std::string name = ValueOr<std::string>(config, key, otherwise);
  TORCH_CHECK(kinds.contains(name), key, ": ", name, " is not supported");
  return kinds.at(name);
}

Json Encoder(const Json& config, double dropout) {
  Json family = Fields(
      config, {{"layers", "num_hidden_layers", 12},
               {"width", "hidden_size", 768},
               {"heads", "num_attention_heads", 12},
               {"feed_forward_width", "intermediate_size", 3072},
               {"norm_epsilon", "layer_norm_eps", 1e-12},
               {"dropout", "hidden_dropout_prob", dropout},
               {"attention_dropout", "attention_probs_dropout_prob", dropout}});
  family["activation"] = Activation(config, "hidden_act", "gelu");
  return family;
}

// Only the tokenizer knows it.
Json MaskToken(const Path& folder) {
  for (const Json added =
           ValueOr(OrThrow(ReadJsonObject(folder / "tokenizer.json")),
                   "added_tokens", Json::array());
       const Json& token : added) {
    if (token.at("content") == "[MASK]" || token.at("content") == "<mask>")
      return token.at("id");
  }
  const std::string words =
      ReadFile(LocalFileSystem(), folder / "vocab.txt", kMostJsonBytes)
          .value_or("");
  const std::size_t found = words.find("\n[MASK]");
  return found == std::string::npos
             ? Json()
             : Json(std::ranges::count(words.substr(0, found + 1), '\n'));
}

Json Bert(const Json& config, const Path& folder) {
  const std::string type = config.at("model_type");
  const bool is_roberta = type.ends_with("roberta");
  Json family = Encoder(config, 0.1);
  family.update(Fields(
      config, {{"vocabulary_size", "vocab_size", is_roberta ? 50265 : 30522},
               {"token_types", "type_vocab_size", 2},
               {"padding_token", "pad_token_id", is_roberta ? 1 : 0},
               {"classifier_dropout", "classifier_dropout"}}));
  family["context"] =
      DescribePublished(folder).context.value_or(is_roberta ? 510 : 512);
  if (const Json mask = MaskToken(folder); !mask.is_null())
    family["mask_token"] = mask;
  if (is_roberta) family["architecture"] = "ROBERTA";
  if (type != "distilbert") return family;
  family.update(
      Fields(config, {{"layers", "n_layers", 6},
                      {"width", "dim", 768},
                      {"heads", "n_heads", 12},
                      {"feed_forward_width", "hidden_dim", 3072},
                      {"dropout", "dropout", 0.1},
                      {"attention_dropout", "attention_dropout", 0.1},
                      {"classifier_dropout", "seq_classif_dropout", 0.2}}));
  family.update({{"architecture", "DISTILBERT"},
                 {"activation", Activation(config, "activation", "gelu")}});
  return family;
}

Json Gpt2(const Json& config) {
  Json family = Fields(config, {{"layers", "n_layer", 12},
                                {"width", "n_embd", 768},
                                {"heads", "n_head", 12},
                                {"feed_forward_width", "n_inner"},
                                {"vocabulary_size", "vocab_size", 50257},
                                {"context", "n_positions", 1024},
                                {"norm_epsilon", "layer_norm_epsilon", 1e-5},
                                {"dropout", "resid_pdrop", 0.1},
                                {"embedding_dropout", "embd_pdrop", 0.1},
                                {"attention_dropout", "attn_pdrop", 0.1},
                                {"tie_embeddings", "tie_word_embeddings", true},
                                {"padding_token", "pad_token_id"}});
  family["activation"] = Activation(config, "activation_function", "gelu_new");
  return family;
}

Json Llama(const Json& config) {
  const std::string type = config.at("model_type");
  const bool is_mixtral = type == "mixtral";
  const bool is_qwen = type.starts_with("qwen");
  Json family = Fields(
      config, {{"layers", "num_hidden_layers", 32},
               {"width", "hidden_size", 4096},
               {"heads", "num_attention_heads", 32},
               {"key_value_heads", "num_key_value_heads",
                type.starts_with("mi") ? Json(8) : Json()},
               {"head_width", "head_dim", type == "qwen3" ? Json(128) : Json()},
               {"feed_forward_width", "intermediate_size", 11008},
               {"vocabulary_size", "vocab_size", is_qwen ? 151936 : 32000},
               {"context", "max_position_embeddings", 2048},
               {"norm_epsilon", "rms_norm_eps", is_mixtral ? 1e-5 : 1e-6},
               {"attention_dropout", "attention_dropout"},
               {"tie_embeddings", "tie_word_embeddings", false},
               {"padding_token", "pad_token_id"}});
  const Json rope = ValueOr(config, "rope_parameters",
                            ValueOr(config, "rope_scaling", Json::object()));
  family["rope_theta"] =
      ValueOr(rope, "rope_theta",
              ValueOr(config, "rope_theta", is_mixtral ? 1e6 : 1e4));
  if (ValueOr<std::string>(rope, "rope_type", "") == "llama3") {
    family["rope_scaling"] = Fields(
        rope, {{"factor", "factor"},
               {"low_frequency_factor", "low_freq_factor"},
               {"high_frequency_factor", "high_freq_factor"},
               {"original_context", "original_max_position_embeddings"}});
  }
  // For Mistral, null means no window, and leaving the key out means the usual
  // one.
  if (type.starts_with("mi"))
    family["sliding_window"] = config.contains("sliding_window") || is_mixtral
                                   ? ValueOr(config, "sliding_window", 0)
                                   : 4096;
  if (is_qwen) family["architecture"] = absl::AsciiStrToUpper(type);
  if (ValueOr(family, "padding_token", 0) < 0) family.erase("padding_token");
  if (!is_mixtral) return family;
  family.update(
      Fields(config, {{"experts", "num_local_experts", 8},
                      {"experts_per_token", "num_experts_per_tok", 2}}));
  family["balance_weight"] =
      ValueOr(config, "output_router_logits", false)
          ? ValueOr(config, "router_aux_loss_coef", 0.001)
          : 0;
  return family;
}

Json T5(const Json& config) {
  const bool is_mt5 = config.at("model_type") == "mt5";
  Json family = Fields(
      config, {{"layers", "num_layers", is_mt5 ? 8 : 6},
               {"decoder_layers", "num_decoder_layers"},
               {"width", "d_model", 512},
               {"heads", "num_heads", is_mt5 ? 6 : 8},
               {"head_width", "d_kv", 64},
               {"feed_forward_width", "d_ff", is_mt5 ? 1024 : 2048},
               {"vocabulary_size", "vocab_size", is_mt5 ? 250112 : 32128},
               {"distance_buckets", "relative_attention_num_buckets", 32},
               {"max_distance", "relative_attention_max_distance", 128},
               {"norm_epsilon", "layer_norm_epsilon", 1e-6},
               {"dropout", "dropout_rate", 0.1},
               {"tie_embeddings", "tie_word_embeddings", true},
               {"start_token", "decoder_start_token_id", 0}});
  family["feed_forward"] =
      ValueOr<std::string>(config, "feed_forward_proj",
                           is_mt5 ? "gated-gelu" : "relu") == "relu"
          ? "RELU"
          : "GATED_GELU";
  family["scale_outputs"] =
      !is_mt5 && ValueOr(config, "scale_decoder_outputs",
                         family["tie_embeddings"].get<bool>());
  return family;
}

Json Resnet(const Json& config) {
  Json family = Fields(config, {{"layers", "depths", Json::array({3, 4, 6, 3})},
                                {"width", "embedding_size", 64}});
  family["bottleneck"] =
      ValueOr<std::string>(config, "layer_type", "bottleneck") == "bottleneck";
  return family;
}

// Returns the family's name and its fields.
std::pair<std::string, Json> FamilyOf(const Json& config, const Path& folder) {
  const std::string type =
      ValueOr(config, "model_type",
              ValueOr<std::string>(config, "architecture", "this model"));
  if (type == "bert" || type == "roberta" || type == "xlm-roberta" ||
      type == "distilbert")
    return {"bert", Bert(config, folder)};
  if (type == "gpt2") return {"gpt2", Gpt2(config)};
  if (type == "llama" || type == "mistral" || type == "qwen2" ||
      type == "qwen3")
    return {"llama", Llama(config)};
  if (type == "mixtral") return {"mixtral", Llama(config)};
  if (type == "t5" || type == "mt5") return {"t5", T5(config)};
  if (type == "resnet") return {"resnet", Resnet(config)};
  if (type == "vit") {
    Json family = Encoder(config, 0);
    family.update(Fields(config, {{"patch_size", "patch_size", 16},
                                  {"image_size", "image_size", 224},
                                  {"channels", "num_channels", 3}}));
    return {"vit", family};
  }
  if (ResnetConfig::Preset_descriptor()->FindValueByName(
          absl::AsciiStrToUpper(type)) != nullptr)
    return {"resnet", {{"preset", absl::AsciiStrToUpper(type)}}};
  TORCH_CHECK(false, type,
              " is not among the built-in architectures; export it with "
              "torch.export, and train it as [sconce.exported]");
}

Json Generation(const Json& config, std::string& unsupported) {
  const bool samples = ValueOr(config, "do_sample", false);
  Json generate =
      Fields(config, {{"tokens", "max_new_tokens"},
                      {"temperature", "temperature", 1},
                      {"top_k", "top_k", 50},
                      {"top_p", "top_p"},
                      {"repetition_penalty", "repetition_penalty"}});
  if (!samples) generate["temperature"] = 0;
  for (const Json ends = ValueOr(config, "eos_token_id", Json());
       const Json& id : ends)
    generate["stop_tokens"].push_back(id);
  std::vector<std::string> keys;
  const Json usual = {{"num_beams", 1},
                      {"min_length", 0},
                      {"min_new_tokens", 0},
                      {"no_repeat_ngram_size", 0},
                      {"typical_p", 1},
                      {"min_p", 0},
                      {"epsilon_cutoff", 0},
                      {"eta_cutoff", 0},
                      {"penalty_alpha", 0},
                      {"bad_words_ids", Json::array()},
                      {"suppress_tokens", Json::array()},
                      {"begin_suppress_tokens", Json::array()},
                      {"forced_bos_token_id", nullptr},
                      {"forced_eos_token_id", nullptr},
                      {"stop_strings", nullptr},
                      {"sequence_bias", nullptr}};
  for (const auto& [key, value] : usual.items()) {
    if (ValueOr(config, key.c_str(), value) != value) keys.push_back(key);
  }
  unsupported = absl::StrJoin(keys, ", ");
  return generate;
}

}  // namespace

void ResolveFamily(const Path& folder, PretrainedConfig::Resolved& resolved) {
  const Json config = OrThrow(ReadJsonObject(folder / "config.json"));
  const Json generation =
      OrThrow(ReadJsonObject(folder / "generation_config.json"));
  InContext((folder / "config.json").string(), [&] {
    for (const char* const key :
         {"quantization_config", "auto_map", "model_args", "pruned_heads"})
      TORCH_CHECK(ValueOr(config, key, Json()).empty(), key,
                  " is not supported");
    auto [name, family] = FamilyOf(config, folder);
    if (name == "gpt2" || name == "llama" || name == "mixtral" ||
        name == "t5") {
      std::string unsupported;
      family["generate"] =
          Generation(generation.empty() ? config : generation, unsupported);
      if (!unsupported.empty()) resolved.set_unsupported(unsupported);
    }
    const Json slot = {{absl::StrCat("[sconce.", name, "]"), family}};
    OrThrow(LoadConfig({.texts = {{"its settings.json", slot.dump()}}},
                       resolved.mutable_model()));
  });
}

}  // namespace sconce::internal
