// Registers [sconce.pretrained].

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/json_object.h"
#include "sconce/base/logging.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/slot.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"
#include "sconce/modules/pretrained/families.h"
#include "sconce/modules/pretrained/hub.h"
#include "sconce/modules/pretrained/model_source.h"
#include "sconce/modules/pretrained/published_files.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/weights.h"
#include "sconce/modules/zoo/transformers/shared.pb.h"
#include "sconce/modules/zoo/transformers/t5.pb.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {
namespace {

using google::protobuf::Message;
using Path = std::filesystem::path;

Path FetchSettings(HubModel& hub) {
  TORCH_CHECK(hub.Fetch("config.json"), "has no config.json",
              hub.is_offline() ? " in the cache" : " at that commit");
  if (DescribePublished(hub.folder()).spec.input_kind == InputKind::kImage) {
    hub.Fetch("preprocessor_config.json");
    return hub.folder();
  }
  for (const char* const file :
       {"generation_config.json", "tokenizer_config.json",
        "special_tokens_map.json", "chat_template.jinja"})
    hub.Fetch(file);
  if (!hub.Fetch("tokenizer.json") && hub.Fetch("vocab.txt"))
    hub.Fetch("added_tokens.json");
  return hub.folder();
}

Path FetchWeights(HubModel& hub) {
  for (const std::string file :
       {"model.safetensors", "model.safetensors.index.json",
        "pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (!hub.Fetch(file)) continue;
    if (!file.ends_with(".json")) return hub.folder();
    const auto shards =
        OrThrow(ReadJsonObject(hub.folder() / file)).at("weight_map");
    for (const std::string& shard :
         std::set<std::string>(shards.begin(), shards.end()))
      TORCH_CHECK(hub.Fetch(shard), "lacks ", shard);
    return hub.folder();
  }
  TORCH_CHECK(false, "has no weights",
              hub.is_offline() ? " in the cache" : " in a format of PyTorch's");
}

TensorDict WithoutLastHead(const TensorDict& published, const TensorDict& own,
                           const PublishedLayout& layout) {
  const std::string head = LastHeadOf(own, layout) + ".";
  TensorDict rest;
  for (const auto& [name, own_name] :
       OwnNames(published.names(), own, layout)) {
    if (!own_name.starts_with(head)) rest.Set(name, published.at(name));
  }
  return rest;
}

// Transformers ties T5's output layer unless the file has another, whatever its
// config says.
bool HasTiedOutput(const Path& folder) {
  const auto output = ReadWeights(folder, {.prefix = "lm_head."});
  const auto shared = ReadWeights(folder, {.prefix = "shared."});
  return absl::IsNotFound(output.status()) ||
         absl::IsNotFound(shared.status()) ||
         OrThrow(output).tensors.at("weight").equal(
             OrThrow(shared).tensors.at("weight"));
}

// Gives the large tensors that a file lacked, such as a new head's, the values
// of a model that is built with all its draws.
void DrawMissed(const std::vector<std::string>& missed, Model& model,
                absl::FunctionRef<std::shared_ptr<Model>()> build) {
  const TensorDict own = StateDict(model);
  TensorDict drawn;
  for (const std::string& name : missed) {
    if (own.at(name).numel() < SkipLargeDraws::kFewestElements) continue;
    if (drawn.empty()) drawn = StateDict(*build());
    own.at(name).detach().copy_(drawn.at(name).detach());
  }
}

class Pretrained : public ModelSource {
 public:
  using Config = PretrainedConfig;

  explicit Pretrained(Config config) : config_(std::move(config)) {
    const std::string source =
        absl::StrCat(config_.name(), "@", config_.revision());
    if (config_.resolved().source() == source) return;
    Config::Resolved& resolved = *config_.mutable_resolved();
    resolved.Clear();
    resolved.set_source(source);
    if (std::filesystem::is_directory(config_.name())) {
      TORCH_CHECK(config_.revision() == "main",
                  "revision: is for the hub, but ", config_.name(),
                  " is a folder");
      resolved.set_folder(
          std::filesystem::absolute(config_.name()).lexically_normal());
    } else {
      hub_.emplace(config_.name(), config_.revision());
      resolved.set_commit(hub_->commit());
    }
    ResolveFamily(Find(FetchSettings), resolved);
    if (resolved.model().HasExtension(t5))
      resolved.mutable_model()->MutableExtension(t5)->set_tie_embeddings(
          HasTiedOutput(Find(FetchWeights)));
  }

  void Resolve(ModelConfig& slot) override {
    *slot.MutableExtension(pretrained) = config_;
  }
  std::string name() const override {
    return config_.resolved().has_folder() ? config_.resolved().folder()
                                           : config_.name();
  }
  std::string commit() const override { return config_.resolved().commit(); }
  Path Folder() override { return Find(FetchSettings); }

  std::shared_ptr<Model> Build(const DataSpec& data) {
    ModelConfig slot = config_.resolved().model();
    Message& family = *ModelConfig::GetReflection()->MutableMessage(
        &slot, OrThrow(SlotChoice(slot)));
    ChooseHead(data, family);
    ApplyOptions(family);
    if (SkipWeights::active()) return Create(slot, data);
    const Path folder = Folder();
    TensorFile file = OrThrow(ReadWeights(Find(FetchWeights)));
    std::shared_ptr<Model> model = [&] {
      const SkipLargeDraws skip;
      return Create(slot, data);
    }();
    const PublishedLayout layout =
        dynamic_cast<PublishedWeights&>(*model).published_layout();
    OrThrow(CheckPublishedSettings(folder, layout));
    const PublishedFolder published = DescribePublished(folder);
    if (published.has_head && !HeadFits(published, data))
      file.tensors = WithoutLastHead(file.tensors, StateDict(*model), layout);
    const auto report = LoadWeightsFrom(*model, file, Strictness::kStrict);
    OrThrow(WithContext(report.status(), folder.string()));
    file = {};
    DrawMissed(report->missed, *model, [&] { return Create(slot, data); });
    return model;
  }

 private:
  static std::shared_ptr<Model> Create(const ModelConfig& slot,
                                       const DataSpec& data) {
    return OrThrow(Registry<Model>::Global().Create(slot, data));
  }

  Path Find(Path (*fetch)(HubModel&)) {
    const Config::Resolved& resolved = config_.resolved();
    if (resolved.has_folder()) {
      OrThrow(CheckPublishedSettings(resolved.folder(), {}));
      TORCH_CHECK(
          std::filesystem::exists(Path(resolved.folder()) / "config.json"),
          resolved.folder(), ": has no config.json",
          resolved.has_model()
              ? "; if the model has moved, set model.resolved.folder"
              : "");
      return resolved.folder();
    }
    if (!hub_.has_value()) hub_.emplace(config_.name(), resolved.commit());
    Path folder;
    InContext(config_.name(), [&] { folder = fetch(*hub_); });
    return folder;
  }

  static void ChooseHead(const DataSpec& data, Message& family) {
    const auto* const head = family.GetDescriptor()->FindFieldByName("head");
    const bool has_labels = data.num_classes > 0 || !data.target_names.empty();
    if (!has_labels ||
        family.GetDescriptor()->FindFieldByName("vocabulary_size") == nullptr)
      return;
    const char* const wanted = data.target_shape.empty()
                                   ? "SEQUENCE_CLASSIFICATION"
                                   : "TOKEN_CLASSIFICATION";
    const auto* const kind =
        head == nullptr ? nullptr : head->enum_type()->FindValueByName(wanted);
    TORCH_CHECK(kind != nullptr, "this architecture has no head for ", wanted);
    family.GetReflection()->SetEnum(&family, head, kind);
  }

  void ApplyOptions(Message& family) const {
    const google::protobuf::Reflection& reflection = *family.GetReflection();
    bool has_dropout = false;
    for (int i = 0; i < family.GetDescriptor()->field_count(); ++i) {
      const auto* const field = family.GetDescriptor()->field(i);
      if (field->name() == "pack")
        reflection.SetBool(&family, field, config_.pack());
      if (!config_.has_dropout() || !field->name().ends_with("dropout"))
        continue;
      reflection.SetDouble(&family, field, config_.dropout());
      has_dropout = true;
    }
    TORCH_CHECK(has_dropout || !config_.has_dropout(),
                "dropout: this architecture has none");
    const auto* const generate =
        family.GetDescriptor()->FindFieldByName("generate");
    TORCH_CHECK(generate != nullptr || !config_.has_generate(),
                "generate: this architecture writes no text");
    if (generate == nullptr) return;
    const Config::Generate& given = config_.generate();
    TORCH_CHECK(
        !config_.resolved().has_unsupported() || given.has_temperature(),
        "the model generates with ", config_.resolved().unsupported(),
        ", which Sconce lacks; set model.generate.temperature to do without");
    auto& own = static_cast<GenerateConfig&>(
        *reflection.MutableMessage(&family, generate));
    // Asking for a way to sample turns sampling on. The two messages number
    // their fields alike.
    if (own.temperature() == 0 &&
        (given.has_top_k() || given.has_top_p() || given.has_seed()))
      own.set_temperature(1);
    TORCH_INTERNAL_ASSERT(own.MergeFromString(given.SerializeAsString()));
  }

  Config config_;
  std::optional<HubModel> hub_;
};
SCONCE_REGISTER(ModelSource, Pretrained);

struct PretrainedModel {
  using Config = PretrainedConfig;

  static std::shared_ptr<Model> Create(const Config& config,
                                       const DataSpec& data) {
    return Pretrained(config).Build(data);
  }
};
SCONCE_REGISTER(Model, PretrainedModel);

}  // namespace
}  // namespace sconce::internal
