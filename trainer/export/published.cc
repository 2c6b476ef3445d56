#include "sconce/trainer/load/published.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/json_object.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/adapters/frozen_base.h"
#include "sconce/modules/adapters/lora.h"
#include "sconce/modules/find.h"
#include "sconce/modules/pretrained/published_files.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/modules/tree/history.h"
#include "sconce/trainer/export/formats.h"
#include "sconce/trainer/export/published_config.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;
using Files = std::map<std::string, std::string>;

// Returns the tensors without the adapters' own, each under one name, and with
// the scaling of a regression's targets in its last layer.
TensorDict PlainTensors(const TensorDict& state, Model& model,
                        const PublishedLayout& layout) {
  std::set<const void*> seen;
  for (const auto& [path, lora] : LorasOf(model))
    seen.insert(
        {lora->a().unsafeGetTensorImpl(), lora->b().unsafeGetTensorImpl()});
  TensorDict tensors;
  for (const auto& [name, tensor] : state) {
    if (name != "target_mean" && name != "target_deviation" &&
        seen.insert(tensor.unsafeGetTensorImpl()).second)
      tensors.Set(name, tensor.detach());
  }
  if (!state.contains("target_mean")) return tensors;
  const std::string head = LastHeadOf(state, layout);
  const at::Tensor& mean = state.at("target_mean");
  const at::Tensor& deviation = state.at("target_deviation");
  tensors.Set(head + ".weight",
              tensors.at(head + ".weight") * deviation.unsqueeze(1));
  TORCH_CHECK(
      tensors.contains(head + ".bias") || !mean.any().item<bool>(),
      "the head has no bias to hold the targets' mean; export to ONNX instead");
  if (tensors.contains(head + ".bias"))
    tensors.Set(head + ".bias",
                (tensors.at(head + ".bias") * deviation + mean).to(at::kFloat));
  return tensors;
}

std::vector<std::string> SetType(const std::string& asked, Json& config,
                                 TensorDict& tensors) {
  const std::map<std::string, at::ScalarType> types = {
      {"float32", at::kFloat},
      {"bfloat16", at::kBFloat16},
      {"float16", at::kHalf}};
  std::string name =
      asked.empty()
          ? ValueOr(config, "dtype",
                    ValueOr<std::string>(config, "torch_dtype", "float32"))
          : asked;
  TORCH_CHECK(asked.empty() || types.contains(asked),
              "--dtype: must be float32, bfloat16 or float16");
  const auto fits = [&](const auto& named) {
    const at::Tensor& tensor = named.second;
    return !tensor.is_floating_point() ||
           tensor.to(types.at(name)).to(tensor.scalar_type()).equal(tensor);
  };
  std::vector<std::string> notes;
  if (asked.empty() && name != "float32" &&
      !(types.contains(name) && std::ranges::all_of(tensors, fits))) {
    notes = {absl::StrCat("The weights are float32, since the published ", name,
                          " would round them; --dtype=", name, " does so.")};
    name = "float32";
  }
  tensors.Transform([&](const std::string& own, const at::Tensor& tensor) {
    const at::Tensor cast =
        tensor.is_floating_point() ? tensor.to(types.at(name)) : tensor;
    TORCH_CHECK(cast.isfinite().equal(tensor.isfinite()), "--dtype: ", own,
                " is too large for ", name);
    return cast;
  });
  config["dtype"] = name;
  if (config.contains("torch_dtype")) config["torch_dtype"] = name;
  return notes;
}

TensorDict Merged(Model& model, const PublishedLayout& layout,
                  const Json& config) {
  TensorDict state = StateDict(model);
  for (const auto& [path, lora] : LorasOf(model)) {
    const at::Tensor weight = state.at(path + ".weight");
    TORCH_CHECK(std::ranges::count_if(state,
                                      [&](const auto& named) {
                                        return named.second.is_same(weight);
                                      }) == 1,
                path,
                " shares its weight with another layer, so its adapter cannot "
                "be merged; use --format=peft");
    state.Set(path + ".weight", weight.detach() + lora->Delta());
  }
  TensorDict tensors = PlainTensors(state, model, layout);
  if (ValueOr<std::string>(config, "model_type", "") != "resnet")
    return tensors;
  TensorDict renamed;
  for (const auto& [own, tensor] : tensors) {
    const std::string name = PublishedName(own, layout);
    // The head lies outside the base model.
    renamed.Set(own.starts_with("fc.") ? name.substr(name.find('.') + 1) : name,
                tensor);
  }
  return renamed;
}

TensorDict AsAdapter(Model& model, const PublishedLayout& layout,
                     const ExperimentConfig& run, const Json& config,
                     Files& files) {
  const std::string name =
      ValueOr(config, "architectures", Json::array({""})).at(0);
  TORCH_CHECK(run.model().has_lora(),
              "the run has no model.lora; use --format=transformers");
  TORCH_CHECK(!name.empty() && !name.ends_with("ImageClassification") &&
                  !name.starts_with("Mixtral"),
              "Transformers names this architecture's layers otherwise than "
              "its files do; use --format=transformers");
  const std::string base = FrozenBaseSource(model);
  TORCH_CHECK(base.empty() ||
                  (SourceOf(run) == nullptr && !FolderOfWeights(base).empty()),
              "the adapters were trained on the weights of ", base,
              ", which PEFT would not load; use --format=transformers");
  const TensorDict trained = WithoutFrozenBase(model, StateDict(model));
  std::set<const void*> seen;
  for (const auto& [own, tensor] : trained)
    TORCH_CHECK(seen.insert(tensor.unsafeGetTensorImpl()).second, own,
                " was trained and is tied to another weight, which PEFT would "
                "untie; use --format=transformers");
  const std::string prefix = "base_model.model.";
  const auto loras = LorasOf(model);
  const LoraConfig& options = run.model().lora();
  const auto source = SourceOf(run);
  Json adapter = {
      {"peft_type", "LORA"},
      {"r", options.rank()},
      {"lora_alpha", loras[0].second->scale() * options.rank()},
      {"lora_dropout", options.dropout()},
      {"bias", "none"},
      {"inference_mode", true},
      {"fan_in_fan_out", loras[0].second->inputs_first()},
      {"base_model_name_or_path",
       source != nullptr ? source->name() : PublishedFolderOf(run).string()}};
  if (source != nullptr && !source->commit().empty())
    adapter["revision"] = source->commit();
  for (const auto& [ending, task] : std::map<std::string, std::string>{
           {"CausalLM", "CAUSAL_LM"},
           {"LMHeadModel", "CAUSAL_LM"},
           {"SequenceClassification", "SEQ_CLS"},
           {"TokenClassification", "TOKEN_CLS"},
           {"ConditionalGeneration", "SEQ_2_SEQ_LM"},
           {"QuestionAnswering", "QUESTION_ANS"}}) {
    if (name.ends_with(ending)) adapter["task_type"] = task;
  }
  TensorDict tensors;
  for (const auto& [path, lora] : loras) {
    adapter["target_modules"].push_back(path);
    tensors.Merge({{"lora_A.weight", lora->a().detach()},
                   {"lora_B.weight", lora->b().detach()}},
                  absl::StrCat(prefix, path, "."));
  }
  const TensorDict all = PlainTensors(StateDict(model), model, layout);
  std::set<std::string> whole;
  for (const auto& [own, tensor] : PlainTensors(trained, model, layout))
    whole.insert(own.starts_with("classifier.")
                     ? "classifier"
                     : own.substr(0, own.rfind('.')));
  for (const std::string& module : whole) {
    TORCH_CHECK(LorasOf(*OrThrow(FindModule(model, module))).empty(),
                "PEFT cannot both adapt ", module,
                " and save it whole; use --format=transformers");
    adapter["modules_to_save"].push_back(module);
    tensors.Merge(all.Under(module + "."), absl::StrCat(prefix, module, "."));
  }
  if (config.contains("id2label")) {
    Json labels = {{"num_labels", config["id2label"].size()}};
    for (const char* const key : {"id2label", "label2id", "problem_type"}) {
      if (config.contains(key)) labels[key] = config[key];
    }
    files["labels.json"] = labels.dump(2) + "\n";
  }
  files["adapter_config.json"] = adapter.dump(2) + "\n";
  return tensors;
}

// The folder appears whole, or not at all.
void WriteFolder(const Path& output, const Files& texts,
                 const std::string& weights_name, const TensorDict& tensors) {
  FileSystem& files = LocalFileSystem();
  const Path target =
      std::filesystem::weakly_canonical(std::filesystem::absolute(output));
  const Path draft =
      target.parent_path() /
      absl::StrCat(".", target.filename().string(), ".draft", getpid());
  const absl::Cleanup remove_draft = [&] { files.Remove(draft).IgnoreError(); };
  OrThrow(MakeFolders(files, draft));
  for (const auto& [name, text] : texts)
    OrThrow(WriteFileAtomically(files, draft / name, text));
  OrThrow(WriteWeights({.tensors = tensors, .metadata = {{"format", "pt"}}},
                       draft / weights_name));
  OrThrow(files.Rename(draft, target));
  OrThrow(files.SyncFolder(target.parent_path()));
}

}  // namespace

std::vector<std::string> WritePublished(Inference& inference,
                                        const RawInputs& raw,
                                        const ExportOptions& options) {
  Model& model = inference.model();
  const ExperimentConfig& run = inference.trained().config();
  const Path folder = PublishedFolderOf(run);
  const auto* const published = dynamic_cast<const PublishedWeights*>(&model);
  TORCH_CHECK(
      !folder.empty() && published != nullptr &&
          !published->published_layout().settings.empty(),
      "--format=", options.format,
      " is for a run that starts from [sconce.pretrained], or from a published "
      "folder in model.weights; use ONNX or `checkpoint convert`");
  for (const HistoryRecord history = HistoryOf(model);
       const auto& change : history.alterations())
    TORCH_CHECK(!change.option().empty(), "surgery replaced ", change.path(),
                ", so the model is no longer the published architecture");
  const PublishedLayout layout = published->published_layout();
  Json config = ConfigFor(folder, raw, StateDict(model));
  Files files = FilesFor(folder, raw);
  if (run.model().GetExtension(pretrained).has_generate() &&
      !files.contains("generation_config.json")) {
    // The new file takes the place of these entries in config.json.
    Json tokens = Json::object();
    for (const auto& [key, value] : config.items()) {
      if (key.ends_with("_token_id")) tokens[key] = value;
    }
    files["generation_config.json"] = tokens.dump();
  }
  ApplySettings(run.model().GetExtension(pretrained).generate(), raw.spec,
                files);
  if (options.format == "peft") {
    const TensorDict tensors = AsAdapter(model, layout, run, config, files);
    WriteFolder(options.output, files, "adapter_model.safetensors", tensors);
    return {};
  }
  TensorDict tensors = Merged(model, layout, config);
  std::vector<std::string> notes = SetType(options.dtype, config, tensors);
  files["config.json"] = config.dump(2) + "\n";
  WriteFolder(options.output, files, "model.safetensors", tensors);
  return notes;
}

}  // namespace sconce::internal
