#include "sconce/trainer/options/resolve.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/config/options.pb.h"
#include "sconce/config/slot.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/optim/optimizer.pb.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/set_fields.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::TextFormat;

void ApplyFastDevRun(TrainerConfig& config) {
  const std::int64_t batches = config.fast_dev_run();
  if (batches == 0) return;
  config.set_max_epochs(1);
  config.set_max_steps(batches);
  if (Overfits(config)) {
    config.mutable_overfit_batches()->set_count(batches);
  } else {
    config.mutable_limit_train_batches()->set_count(batches);
    config.mutable_limit_val_batches()->set_count(batches);
  }
  config.mutable_limit_test_batches()->set_count(batches);
  config.mutable_limit_predict_batches()->set_count(batches);
  config.clear_min_epochs();
  config.clear_min_steps();
  config.clear_max_time();
  config.clear_val_check_interval();
  config.set_check_val_every_n_epoch(1);
  config.set_num_sanity_val_steps(0);
  config.set_enable_checkpointing(false);
  config.clear_weights_save_path();
  config.clear_auto_lr_find();
  config.clear_auto_scale_batch_size();
}

// Gives each unset field that has a `default_for_new_runs`, at any depth, the
// value whose text `value_of` returns.
void FillRunDefaults(
    ExperimentConfig& config,
    absl::FunctionRef<std::string(const FieldDescriptor&, const FieldRules&)>
        value_of) {
  const auto fill = [&](const Message& message) {
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const FieldDescriptor& one = *message.GetDescriptor()->field(i);
      const FieldRules& rules = one.options().GetExtension(field);
      if (!rules.has_default_for_new_runs()) continue;
      TORCH_CHECK(!one.is_repeated(), one.full_name(),
                  ": a list can have no default_for_new_runs");
      TORCH_CHECK(
          message.GetReflection()->HasField(message, &one) ||
              TextFormat::ParseFieldValueFromString(
                  value_of(one, rules), &one, const_cast<Message*>(&message)),
          one.full_name(), ": its default for runs is no such value");
    }
  };
  config.mutable_checkpoint();
  ForEachMessage(config, fill);
}

// Returns the field `lr` of the slot's optimizer, if it has such a number.
const FieldDescriptor* RateField(const OptimizerConfig& slot) {
  const auto* const field =
      OrThrow(SlotChoice(slot))->message_type()->FindFieldByName("lr");
  const bool fits = field != nullptr && !field->is_repeated() &&
                    field->type() == FieldDescriptor::TYPE_DOUBLE;
  return fits ? field : nullptr;
}

}  // namespace

ExperimentConfig Checked(ExperimentConfig config) {
  FillDefaults(&config);
  OrThrow(ValidateConfig(config));
  ApplyFastDevRun(*config.mutable_trainer());
  return config;
}

ExperimentConfig WithRankCounts(ExperimentConfig config,
                                const RankPlace& place) {
  if (place.size == 1) return config;
  TrainerConfig& trainer = *config.mutable_trainer();
  int devices = trainer.device_ids().empty() ? trainer.devices()
                                             : trainer.device_ids_size();
  const int nodes = trainer.num_nodes();
  if (devices <= 0 && nodes > 0) devices = std::max(place.size / nodes, 1);
  if (devices <= 0)
    devices =
        place.size % place.local_size == 0 ? place.local_size : place.size;
  const bool fits =
      place.size % devices == 0 &&
      (nodes > 0 ? nodes == place.size / devices
                 : devices == place.local_size || devices == place.size);
  TORCH_CHECK(fits, "the launcher started ", place.size, " processes, ",
              place.local_size,
              " on a machine, which trainer.devices and trainer.num_nodes "
              "contradict; leave them unset");
  trainer.set_devices(devices);
  if (devices < place.size) trainer.set_num_nodes(place.size / devices);
  return config;
}

ExperimentConfig WithResolvedOf(const ExperimentConfig& former,
                                ExperimentConfig config) {
  const FieldDescriptor* const kind =
      SlotChoice(config.model()).value_or(nullptr);
  if (kind == nullptr || kind != SlotChoice(former.model()).value_or(nullptr))
    return config;
  const Message& then =
      ModelConfig::GetReflection()->GetMessage(former.model(), kind);
  Message& now = *ModelConfig::GetReflection()->MutableMessage(
      config.mutable_model(), kind);
  const google::protobuf::Reflection& reflection = *now.GetReflection();
  for (int i = 0; i < kind->message_type()->field_count(); ++i) {
    const FieldDescriptor* const one = kind->message_type()->field(i);
    if (!one->options().GetExtension(field).resolved() ||
        !reflection.HasField(then, one))
      continue;
    // What the user sets in it counts.
    Message& resolved = *reflection.MutableMessage(&now, one);
    const std::unique_ptr<Message> kept(resolved.New());
    kept->CopyFrom(reflection.GetMessage(then, one));
    std::vector<const FieldDescriptor*> given;
    resolved.GetReflection()->ListFields(resolved, &given);
    for (const FieldDescriptor* const own : given)
      kept->GetReflection()->ClearField(kept.get(), own);
    resolved.MergeFrom(*kept);
  }
  return config;
}

ExperimentConfig WithValuesOfRun(ExperimentConfig config,
                                 const ExperimentConfig* former) {
  std::map<const FieldDescriptor*, std::string> kept;
  FoundValues found;
  if (former != nullptr) {
    config = WithResolvedOf(*former, std::move(config));
    ForEachSetField(
        *former, [&](const Message& owner, const FieldDescriptor& one) {
          if (one.options().GetExtension(field).has_default_for_new_runs() &&
              !kept.contains(&one))
            TextFormat::PrintFieldValueToString(owner, &one, -1, &kept[&one]);
        });
    if (config.trainer().auto_scale_batch_size() != TrainerConfig::NO_SCALING)
      found.batch_size = former->data().batch_size();
    const OptimizerConfig& slot = former->optimizer();
    if (config.trainer().auto_lr_find() && RateField(slot) != nullptr) {
      const Message& chosen = OptimizerConfig::GetReflection()->GetMessage(
          slot, OrThrow(SlotChoice(slot)));
      found.lr = chosen.GetReflection()->GetDouble(chosen, RateField(slot));
    }
  }
  FillRunDefaults(
      config, [&](const FieldDescriptor& one, const FieldRules& rules) {
        return kept.contains(&one) ? kept[&one] : rules.default_for_new_runs();
      });
  return WithFoundValues(std::move(config), found);
}

ExperimentConfig WithFoundValues(ExperimentConfig config,
                                 const FoundValues& found) {
  if (found.batch_size.has_value())
    config.mutable_data()->set_batch_size(*found.batch_size);
  if (!found.lr.has_value()) return config;
  const FieldDescriptor* const lr = RateField(config.optimizer());
  if (lr == nullptr)
    throw StatusError(absl::InvalidArgumentError(
        "trainer.auto_lr_find: the optimizer has no `double lr` to set"));
  Message* const chosen = OptimizerConfig::GetReflection()->MutableMessage(
      config.mutable_optimizer(), OrThrow(SlotChoice(config.optimizer())));
  chosen->GetReflection()->SetDouble(chosen, lr, *found.lr);
  return config;
}

ExperimentConfig Migrated(ExperimentConfig stored) {
  FillRunDefaults(
      stored, [](const FieldDescriptor& /*one*/, const FieldRules& rules) {
        return rules.has_default_for_old_runs() ? rules.default_for_old_runs()
                                                : rules.default_for_new_runs();
      });
  return stored;
}

}  // namespace sconce::internal
