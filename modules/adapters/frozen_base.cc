#include "sconce/modules/adapters/frozen_base.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/module_records.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sconce::internal {
namespace {

constexpr char kChecksumKey[] = "sconce.base_checksum";
constexpr char kSourceKey[] = "sconce.base";

FrozenBase* BaseOf(torch::nn::Module& model) {
  ModuleRecords* const records = RecordsOf(&model);
  return records != nullptr && records->base.has_value() ? &*records->base
                                                         : nullptr;
}

}  // namespace

void SetFrozenBase(torch::nn::Module& model, const std::string& source) {
  FrozenBase base = {.source = source};
  std::uint64_t hash = 0;
  for (const auto& [name, parameter] : FindParameters(model)) {
    if (parameter.requires_grad() ||
        !base.parameters.insert(parameter.unsafeGetTensorImpl()).second)
      continue;
    // One type makes the checksum the same in every precision.
    const at::Tensor values = parameter
                                  .to(at::kCPU, parameter.is_floating_point()
                                                    ? at::kFloat
                                                    : parameter.scalar_type())
                                  .contiguous();
    hash = XXH3_64bits_withSeed(name.data(), name.size(), hash);
    hash = XXH3_64bits_withSeed(values.const_data_ptr(), values.nbytes(), hash);
  }
  base.checksum = absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
  RecordsOf(&model)->base = std::move(base);
}

TensorDict WithoutFrozenBase(torch::nn::Module& model,
                             const TensorDict& tensors) {
  FrozenBase* const base = BaseOf(model);
  if (base == nullptr) return tensors;
  TensorDict rest;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.requires_grad())
      base->parameters.erase(tensor.unsafeGetTensorImpl());
    if (!base->parameters.contains(tensor.unsafeGetTensorImpl()))
      rest.Set(name, tensor);
  }
  return rest;
}

std::string FrozenBaseSource(torch::nn::Module& model) {
  const FrozenBase* const base = BaseOf(model);
  return base == nullptr ? "" : base->source;
}

void NameFrozenBase(torch::nn::Module& model, TensorFile& file) {
  const FrozenBase* const base = BaseOf(model);
  if (base == nullptr) return;
  file.metadata[kChecksumKey] = base->checksum;
  if (!base->source.empty()) file.metadata[kSourceKey] = base->source;
}

std::optional<std::string> BaseSourceOf(const TensorFile& file) {
  if (!file.metadata.contains(kChecksumKey)) return std::nullopt;
  return file.metadata.contains(kSourceKey) ? file.metadata.at(kSourceKey) : "";
}

absl::StatusOr<TensorDict> TargetsFor(torch::nn::Module& model,
                                      const TensorFile& file) {
  TensorDict all = StateDict(model);
  FrozenBase* const base = BaseOf(model);
  const std::optional<std::string> source = BaseSourceOf(file);
  if (source.has_value()) {
    const std::string& wanted = file.metadata.at(kChecksumKey);
    const std::string named = source->empty() ? "" : ", " + *source + ",";
    if (base == nullptr)
      return absl::FailedPreconditionError(
          absl::StrCat("holds only adapters; give the model their base", named,
                       " and the model.lora in their run's config.txtpb, or "
                       "merge them with `train export --format=transformers`"));
    if (base->checksum != wanted) {
      return absl::FailedPreconditionError(
          absl::StrCat("holds adapters whose base", named, " had the checksum ",
                       wanted, ", but the model's has ", base->checksum,
                       ", so it is another or has changed"));
    }
  }
  if (base == nullptr) return all;
  // What a file fills is no longer the base that the checksum stands for.
  for (const auto& [name, tensor] : all) {
    if (!source.has_value() || file.tensors.contains(name))
      base->parameters.erase(tensor.unsafeGetTensorImpl());
  }
  return WithoutFrozenBase(model, all);
}

}  // namespace sconce::internal
