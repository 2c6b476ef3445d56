#include "sconce/modules/build.h"

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/validate.h"
#include "sconce/modules/adapters/lora.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/weights.h"

namespace sconce::internal {
namespace {

using google::protobuf::Message;

// An error carries the slot that failed, for the slot around it to look for.
constexpr char kFailedSlot[] = "sconce/failed_slot";

// A constructor may keep a copy of its config, so a slot is known by a hash of
// its content.
std::string ContentOf(const Message& slot) {
  return absl::StrCat(absl::Hex(std::hash<std::string>()(
      absl::StrCat(slot.GetTypeName(), " ", slot.SerializeAsString()))));
}

// Returns the path from `config` to the first such slot in it, or nothing.
std::string PathOf(const std::string& content, const Message& config) {
  const google::protobuf::Reflection& reflection = *config.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(config, &fields);
  for (const auto* const field : fields) {
    if (field->message_type() == nullptr) continue;
    const bool is_list = field->is_repeated();
    for (int i = 0; i < (is_list ? reflection.FieldSize(config, field) : 1);
         ++i) {
      const Message& inner =
          is_list ? reflection.GetRepeatedMessage(config, field, i)
                  : reflection.GetMessage(config, field);
      std::string name =
          absl::StrCat(field->name(), is_list ? absl::StrCat("[", i, "]") : "");
      if (ContentOf(inner) == content) return name;
      std::string below = PathOf(content, inner);
      if (below.empty()) continue;
      return field->is_extension() ? below : absl::StrCat(name, ".", below);
    }
  }
  return "";
}

}  // namespace

absl::Status WithPathOfSlot(absl::Status error, const Message& slot) {
  if (const auto failed = error.GetPayload(kFailedSlot)) {
    const std::unique_ptr<Message> filled(slot.New());
    filled->CopyFrom(slot);
    FillDefaults(filled.get());
    const std::string path = PathOf(std::string(*failed), *filled);
    if (!path.empty()) error = WithContext(error, path);
  }
  error.SetPayload(kFailedSlot, absl::Cord(std::string_view(ContentOf(slot))));
  return error;
}

absl::Status ApplyConfiguredWeights(torch::nn::Module& module,
                                    const std::string& weights) {
  if (weights.empty()) return absl::OkStatus();
  if (ModuleRecords* const records = RecordsOf(&module)) {
    records->weights = weights;
    if (SkipWeights::active()) return absl::OkStatus();
  }
  return WithContext(LoadWeights(module, weights).status(), "weights");
}

absl::Status ApplyWeightsAndLora(torch::nn::Module& model,
                                 const ModelConfig& slot) {
  if (!slot.has_lora()) return ApplyConfiguredWeights(model, slot.weights());
  const std::optional<std::string> under_adapters =
      BaseOfAdapters(slot.weights());
  const std::string base = under_adapters.value_or(slot.weights());
  // No checkpoint holds the base, so it is loaded even to resume.
  if (!base.empty())
    ABSL_RETURN_IF_ERROR(
        WithContext(LoadWeights(model, base).status(), "the adapters' base"));
  ABSL_RETURN_IF_ERROR(WithContext(
      CatchAsStatus([&] { AddLora(model, slot.lora(), base); }), "lora"));
  return under_adapters.has_value()
             ? ApplyConfiguredWeights(model, slot.weights())
             : absl::OkStatus();
}

absl::Status ApplyConfiguredLoss(torch::nn::Module& model,
                                 const ModelConfig& slot,
                                 const DataSpec& data) {
  const auto apply = [&] {
    if (auto* const owner = dynamic_cast<WithCriterion*>(&model)) {
      owner->criterion().Configure(slot.loss(), data);
    } else {
      TORCH_CHECK(slot.loss().ByteSizeLong() == 0,
                  "is set, but this model computes a loss of its own; only a "
                  "Classifier, a Regressor or a built-in model takes one");
    }
  };
  return WithContext(CatchAsStatus(apply), "loss");
}

}  // namespace sconce::internal
