#include "sconce/registry/factory_table.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/descriptor.h"
#include "sconce/config/slot.h"
#include "sconce/config/validate.h"

namespace sconce::internal {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;

std::type_index ConfigType(const Message& slot, const FieldDescriptor& choice) {
  const Message& config = slot.GetReflection()->GetMessage(slot, &choice);
  return typeid(config);
}

}  // namespace

absl::Status FactoryTable::Add(std::type_index config_type, Factory factory) {
  const absl::MutexLock lock(mutex_);
  const auto [entry, added] =
      entries_.try_emplace(config_type, Entry{.factory = std::move(factory)});
  if (added) return absl::OkStatus();
  // Which came first depends on the order of linking, so neither may be used.
  entry->second.duplicated = true;
  return absl::AlreadyExistsError("this config already has a factory");
}

absl::StatusOr<std::shared_ptr<void>> FactoryTable::Create(
    const Message& slot, const void* context) const {
  const std::unique_ptr<Message> resolved(slot.New());
  resolved->CopyFrom(slot);
  FillDefaults(resolved.get());
  ABSL_RETURN_IF_ERROR(ValidateConfig(*resolved));
  ABSL_ASSIGN_OR_RETURN(const FieldDescriptor* choice, SlotChoice(*resolved));
  ABSL_ASSIGN_OR_RETURN(const Factory factory, Find(*resolved, *choice));
  auto product = factory(
      resolved->GetReflection()->GetMessage(*resolved, choice), context);
  if (product.ok() && *product == nullptr) {
    return absl::InternalError(absl::StrCat(
        "the factory of [", choice->full_name(), "] returned null"));
  }
  return product;
}

absl::StatusOr<FactoryTable::Factory> FactoryTable::Find(
    const Message& slot, const FieldDescriptor& choice) const {
  const absl::MutexLock lock(mutex_);
  if (const auto found = entries_.find(ConfigType(slot, choice));
      found != entries_.end()) {
    if (!found->second.duplicated) return found->second.factory;
    return absl::AlreadyExistsError(absl::StrCat(
        "two classes are registered for [", choice.full_name(), "]"));
  }
  std::vector<const FieldDescriptor*> extensions;
  choice.file()->pool()->FindAllExtensions(slot.GetDescriptor(), &extensions);
  std::vector<std::string> linked;
  for (const FieldDescriptor* extension : extensions) {
    if (extension->message_type() != nullptr && !extension->is_repeated() &&
        entries_.contains(ConfigType(slot, *extension))) {
      linked.emplace_back(extension->full_name());
    }
  }
  std::ranges::sort(linked);
  return absl::NotFoundError(
      absl::StrCat("no class of the kind needed here is registered for [",
                   choice.full_name(),
                   "] (is its library linked, with alwayslink?); linked: ",
                   linked.empty() ? "none" : absl::StrJoin(linked, ", ")));
}

}  // namespace sconce::internal
