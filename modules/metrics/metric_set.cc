#include "sconce/modules/metrics/metric_set.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/slot.h"
#include "sconce/modules/metrics/classification.pb.h"
#include "sconce/modules/metrics/perplexity.pb.h"
#include "sconce/modules/metrics/regression.pb.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {
namespace {

using MetricConfigs = google::protobuf::RepeatedPtrField<MetricConfig>;

std::vector<MetricConfig> UsualMetrics(const MetricConfigs& configured,
                                       const DataSpec& spec) {
  constexpr std::int64_t kMostClasses = 100;
  std::vector<MetricConfig> usual;
  const auto add = [&](const auto& extension) {
    if (std::ranges::none_of(configured, [&](const MetricConfig& config) {
          return config.HasExtension(extension);
        })) {
      usual.emplace_back().MutableExtension(extension);
    }
  };
  if (!spec.target_names.empty()) {
    add(rmse);
    add(mae);
    add(r2);
  }
  if (spec.vocabulary_size > 0 && !spec.has_labelled_tokens()) add(perplexity);
  if (spec.target_shape.size() == 2) add(iou);
  if (spec.multi_label) {
    add(f1);
  } else if (spec.num_classes >= 2 && spec.num_classes <= kMostClasses) {
    add(confusion_matrix);
  }
  return usual;
}

template <typename Value>
Value Labelled(const std::string& label, absl::StatusOr<Value> result) {
  OrThrow(WithContext(result.status(), label));
  return *std::move(result);
}

std::int64_t SizeOf(const TensorDict& state) {
  std::int64_t size = 0;
  for (const auto& [name, tensor] : state) size += tensor.numel();
  return size;
}

}  // namespace

MetricSet::MetricSet(const MetricConfigs& configured, const DataSpec& spec,
                     bool on_host)
    : on_host_(on_host) {
  const auto create = [&](const MetricConfig& config) {
    needs_outputs_ |= !config.HasExtension(perplexity);
    return CatchAsStatus(
        [&] { return Registry<Metric>::Global().Create(config, spec); });
  };
  for (const MetricConfig& config : configured) {
    std::string label = absl::StrCat("metrics[", entries_.size(), "]");
    absl::StrAppend(&label, " (",
                    Labelled(label, SlotChoice(config))->full_name(), ")");
    entries_.push_back(
        {.label = label, .metric = Labelled(label, create(config))});
  }
  for (const MetricConfig& config : UsualMetrics(configured, spec)) {
    entries_.push_back({.metric = OrThrow(create(config))});
  }
  for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].number = i;
}

void MetricSet::Add(const EvaluatedBatch& evaluated) {
  const at::NoGradGuard no_grad;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const absl::Status observed =
        CatchAsStatus([&] { Observe(evaluated, *entry); });
    if (!entry->label.empty()) OrThrow(WithContext(observed, entry->label));
    entry = observed.ok() ? entry + 1 : entries_.erase(entry);
  }
}

void MetricSet::Observe(const EvaluatedBatch& evaluated, Entry& entry) const {
  std::vector<TensorDict>& states = entry.states;
  states.push_back(entry.metric->Observe(evaluated));
  states.back().Transform([&](const std::string&, const at::Tensor& tensor) {
    return on_host_ ? tensor.detach().cpu() : tensor.detach();
  });
  while (states.size() >= 2 &&
         SizeOf(states[states.size() - 2]) <= 2 * SizeOf(states.back())) {
    TensorDict merged = entry.metric->Merge(std::span(states).last(2));
    states.pop_back();
    states.back() = std::move(merged);
  }
}

TensorDict MetricSet::Export() const {
  TensorDict all;
  for (const Entry& entry : entries_) {
    all.Set(absl::StrCat("kept/", entry.number), at::ones({}));
    if (entry.states.empty()) continue;
    all.Merge(entry.metric->Merge(entry.states),
              absl::StrCat(entry.number, "/"));
  }
  return all;
}

void MetricSet::Import(std::span<const TensorDict> exported,
                       at::Device device) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return std::ranges::any_of(exported, [&](const TensorDict& one) {
      return !one.contains(absl::StrCat("kept/", entry.number));
    });
  });
  for (Entry& entry : entries_) {
    entry.states.clear();
    for (const TensorDict& one : exported) {
      TensorDict state = one.Under(absl::StrCat(entry.number, "/"));
      state.Transform([&](const std::string&, const at::Tensor& tensor) {
        return on_host_ ? tensor : tensor.to(device);
      });
      if (!state.empty()) entry.states.push_back(std::move(state));
    }
  }
}

TensorDict MetricSet::Take() {
  const at::NoGradGuard no_grad;
  TensorDict results;
  for (Entry& entry : entries_) {
    const std::vector<TensorDict> states = std::exchange(entry.states, {});
    if (states.empty()) continue;
    const auto compute = [&]() -> absl::StatusOr<TensorDict> {
      return entry.metric->Compute(entry.metric->Merge(states));
    };
    for (const auto& [name, value] :
         Labelled(entry.label, CatchAsStatus(compute))) {
      if (!results.contains(name)) {
        results.Set(name, value);
      } else if (!entry.label.empty()) {
        throw StatusError(absl::InvalidArgumentError(absl::StrCat(
            entry.label, ": gives \"", name,
            "\", as an earlier metric does; remove one, or set its name")));
      }
    }
  }
  return results;
}

}  // namespace sconce::internal
