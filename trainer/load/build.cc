#include "sconce/trainer/load/build.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/modules/build.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/load/published.h"

namespace sconce::internal {
namespace {

// A module with nothing but vectors, such as a norm, keeps its 32 bits, as do
// buffers. Autocast joins the two types.
void HoldInBfloat16(Model& model, bool only_frozen) {
  for (const NamedNode& member : ListTree(AsTreeNode(model))) {
    torch::nn::Module* const module = member.node.module;
    if (module == nullptr) continue;
    const std::vector<at::Tensor> own = module->parameters(/*recurse=*/false);
    if (std::ranges::all_of(
            own, [](const at::Tensor& one) { return one.dim() < 2; }))
      continue;
    for (const at::Tensor& parameter : own) {
      if (parameter.scalar_type() == at::kFloat && !parameter.is_meta() &&
          !(only_frozen && parameter.requires_grad()))
        parameter.set_data(parameter.detach().to(at::kBFloat16));
    }
  }
}

}  // namespace

std::shared_ptr<DataModule> BuildData(const ExperimentConfig& config,
                                      const DataHistory& history) {
  const DataConfig& slot = config.data();
  SplitPlan plan = {
      .seed = slot.has_split_seed() ? slot.split_seed() : config.seed(),
      .val_fraction = slot.val_fraction(),
      .fitted = history.fitted,
      .warm_start = history.warm_start,
      .by = {.group = slot.split_by_group(), .time = slot.split_by_time()},
      .history = history.split};
  if (slot.has_test_fraction()) plan.test_fraction = slot.test_fraction();
  if (history.fitted == nullptr && !history.split.is_version_1)
    plan.published = PublishedFolderOf(config);
  at::manual_seed(config.seed());
  const auto data = CatchAsStatus(
      [&] { return Registry<DataModule>::Global().Create(slot, plan); });
  OrThrow(WithContext(data.status(), "data"));
  TORCH_CHECK(
      (plan.by.group.empty() && plan.by.time.empty()) ||
          plan.history.drawn == nullptr || !plan.history.drawn->keys.empty(),
      "data.split_by_group, data.split_by_time: this data draws no split");
  if (config.model().loss().balanced())
    InContext("model.loss.balanced", [&] { CountClasses(**data); });
  (*data)->Init(ChooseDevice(config.trainer()),
                StorageType(config.trainer().precision()));
  return *data;
}

std::shared_ptr<Model> BuildModel(const ExperimentConfig& config,
                                  const DataSpec& spec) {
  at::manual_seed(config.seed());
  const at::ScalarType type = StorageType(config.trainer().precision());
  const absl::Cleanup restore_type = [former = c10::get_default_dtype()] {
    c10::set_default_dtype(former);
  };
  // Weights are loaded before Init, and must not pass through a narrower type.
  if (type == at::kDouble &&
      (!config.model().weights().empty() || SourceOf(config) != nullptr))
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(type));
  const auto model = BuildModule<Model>(config.model(), spec);
  OrThrow(WithContext(model.status(), "model"));
  (*model)->Init(ChooseDevice(config.trainer()), type);
  if (config.model().has_lora()) {
    if (ComputeType(config.trainer().precision()) == at::kBFloat16)
      HoldInBfloat16(**model, /*only_frozen=*/true);
  } else if (config.trainer().precision() == TrainerConfig::BF16_TRUE) {
    HoldInBfloat16(**model, /*only_frozen=*/false);
  }
  return *model;
}

LearnerOptions LearnerOptionsOf(const ExperimentConfig& config) {
  const TrainerConfig& trainer = config.trainer();
  return {.optimizer = config.optimizer(),
          .schedule = config.schedule(),
          .gradient_clip_val = trainer.gradient_clip_val(),
          .gradient_clip_algorithm = trainer.gradient_clip_algorithm(),
          .track_grad_norm = trainer.track_grad_norm(),
          .precision = trainer.precision(),
          .extra_optimizers = {config.extra_optimizers().begin(),
                               config.extra_optimizers().end()},
          .stock_kernels = trainer.stock_kernels(),
          .activation_checkpointing = trainer.activation_checkpointing(),
          .blocks = {trainer.blocks().begin(), trainer.blocks().end()}};
}

}  // namespace sconce::internal
