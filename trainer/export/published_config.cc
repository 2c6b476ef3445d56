#include "sconce/trainer/export/published_config.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/json_object.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/modules/pretrained/published_folder.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;

std::string ClassOf(const std::string& type, const DataSpec& spec,
                    const TensorDict& weights) {
  const std::map<std::string, std::string> families = {
      {"bert", "Bert"},
      {"roberta", "Roberta"},
      {"xlm-roberta", "XLMRoberta"},
      {"distilbert", "DistilBert"},
      {"gpt2", "GPT2"},
      {"llama", "Llama"},
      {"mistral", "Mistral"},
      {"mixtral", "Mixtral"},
      {"qwen2", "Qwen2"},
      {"qwen3", "Qwen3"},
      {"t5", "T5"},
      {"mt5", "MT5"},
      {"vit", "ViT"},
      {"resnet", "ResNet"}};
  TORCH_CHECK(families.contains(type), "the model_type \"", type,
              "\" is not among the built-in ones");
  const std::string& family = families.at(type);
  if (type == "vit" || type == "resnet")
    return family + "ForImageClassification";
  if (weights.contains("qa_outputs.weight"))
    return family + "ForQuestionAnswering";
  if (type.ends_with("t5")) return family + "ForConditionalGeneration";
  if (spec.num_classes > 0 || !spec.target_names.empty())
    return family + (spec.target_shape.empty() ? "ForSequenceClassification"
                                               : "ForTokenClassification");
  if (type.ends_with("bert") || type.ends_with("roberta"))
    return family + "ForMaskedLM";
  return family + (type == "gpt2" ? "LMHeadModel" : "ForCausalLM");
}

std::vector<std::string> LabelsOf(const DataSpec& spec) {
  std::vector<std::string> labels =
      spec.target_names.empty() ? spec.class_names : spec.target_names;
  while (std::ssize(labels) < spec.num_classes)
    labels.push_back(absl::StrCat(labels.size()));
  std::ranges::transform(labels, labels.begin(), ValidUtf8);
  return labels;
}

// Returns what the run does to an image, or null for other data.
Json ImagesOf(const RawInputs& raw) {
  if (!raw.metadata.contains("images")) return nullptr;
  Json images = Json::parse(raw.metadata.at("images"));
  TORCH_CHECK(
      !images["resize"].empty() || images["size"][0] == images["size"][1],
      "the run's images are not square and have no data.resize, which the "
      "format cannot say");
  if (images["resize"].empty())
    images["resize"] = Json::array({images["size"][0]});
  return images;
}

void UpdateTimm(const RawInputs& raw, Json& config) {
  const std::vector<std::string> labels = LabelsOf(raw.spec);
  Json& preprocessing = config["pretrained_cfg"];
  preprocessing["num_classes"] = config["num_classes"] = labels.size();
  config["label_names"] = labels;
  config.erase("label_descriptions");
  const Json images = ImagesOf(raw);
  if (images.is_null()) return;
  for (const char* const key : {"test_input_size", "test_crop_pct"})
    preprocessing.erase(key);
  // timm rounds the resized side down.
  preprocessing.update(
      {{"input_size", raw.spec.input_shape},
       {"interpolation", images["interpolation"]},
       {"mean", images["mean"]},
       {"std", images["deviation"]},
       {"crop_mode", images["resize"].size() == 1 ? "center" : "squash"},
       {"crop_pct", images["size"][0].get<double>() /
                        (images["resize"][0].get<double>() + 1e-6)}});
}

Json ProcessorOf(const Json& images) {
  const auto size = [](const Json& sides) {
    return sides.size() == 1 ? Json{{"shortest_edge", sides[0]}}
                             : Json{{"height", sides[0]}, {"width", sides[1]}};
  };
  // This class resizes and crops in every way that Sconce does.
  return {{"image_processor_type", "BitImageProcessor"},
          {"do_resize", true},
          {"size", size(images["resize"])},
          {"do_center_crop", true},
          {"crop_size", size(images["size"])},
          {"resample", images["interpolation"] == "bicubic" ? 3 : 2},
          {"do_normalize", true},
          {"image_mean", images["mean"]},
          {"image_std", images["deviation"]},
          {"do_convert_rgb", images["mean"].size() == 3}};
}

}  // namespace

Json ConfigFor(const Path& folder, const RawInputs& raw,
               const TensorDict& weights) {
  Json config = OrThrow(ReadJsonObject(folder / "config.json"));
  if (config.contains("architecture")) {
    UpdateTimm(raw, config);
    return config;
  }
  const DataSpec& spec = raw.spec;
  config["architectures"] = {
      ClassOf(ValueOr<std::string>(config, "model_type", ""), spec, weights)};
  for (const char* const key : {"_name_or_path", "_num_labels", "num_labels",
                                "id2label", "label2id", "problem_type"})
    config.erase(key);
  const std::vector<std::string> labels = LabelsOf(spec);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    config["id2label"][absl::StrCat(i)] = labels[i];
    config["label2id"][labels[i]] = i;
  }
  if (spec.multi_label || !spec.target_names.empty())
    config["problem_type"] =
        spec.multi_label ? "multi_label_classification" : "regression";
  if (spec.input_shape.size() == 3)
    config["num_channels"] = spec.input_shape[0];
  return config;
}

std::map<std::string, std::string> FilesFor(const Path& folder,
                                            const RawInputs& raw) {
  std::map<std::string, std::string> files;
  const bool has_own_tokenizer = raw.metadata.contains("tokenizer.json") ||
                                 raw.metadata.contains("vocab.txt");
  for (const std::string name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
        "added_tokens.json", "vocab.txt", "chat_template.jinja",
        "generation_config.json", "preprocessor_config.json"}) {
    if (raw.metadata.contains(name)) {
      files[name] = raw.metadata.at(name);
    } else if ((!has_own_tokenizer || name.starts_with("generation")) &&
               std::filesystem::exists(folder / name)) {
      files[name] =
          OrThrow(ReadFile(LocalFileSystem(), folder / name, kMostJsonBytes));
    }
  }
  if (const Json images = ImagesOf(raw);
      !images.is_null() &&
      !OrThrow(ReadJsonObject(folder / "config.json")).contains("architecture"))
    files["preprocessor_config.json"] = ProcessorOf(images).dump(2) + "\n";
  return files;
}

void ApplySettings(const PretrainedConfig::Generate& generate,
                   const DataSpec& spec,
                   std::map<std::string, std::string>& files) {
  const auto update = [&](const char* name, const Json& changes) {
    if (changes.empty()) return;
    Json json =
        files.contains(name) ? Json::parse(files[name]) : Json::object();
    json.update(changes);
    files[name] = json.dump(2) + "\n";
  };
  if (spec.has_labelled_tokens() && files.contains("tokenizer_config.json"))
    update("tokenizer_config.json",
           {{"model_max_length", spec.input_shape.at(0)}});
  Json changes;
  if (generate.has_tokens()) changes["max_new_tokens"] = generate.tokens();
  if (generate.has_top_k()) changes["top_k"] = generate.top_k();
  if (generate.has_top_p()) changes["top_p"] = generate.top_p();
  if (generate.has_repetition_penalty())
    changes["repetition_penalty"] = generate.repetition_penalty();
  if (generate.temperature() > 0)
    changes["temperature"] = generate.temperature();
  if (generate.has_top_k() || generate.has_top_p() || generate.has_seed() ||
      generate.has_temperature())
    changes["do_sample"] =
        !generate.has_temperature() || generate.temperature() > 0;
  update("generation_config.json", changes);
}

}  // namespace sconce::internal
