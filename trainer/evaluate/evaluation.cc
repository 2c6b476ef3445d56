#include "sconce/trainer/evaluate/evaluation.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "sconce/base/status.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/evaluation_gradients.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/loss/without_logits.h"
#include "sconce/modules/metrics/metric_set.h"
#include "sconce/modules/tree/modes.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"

namespace sconce::internal {
namespace {

// Sums on the values' device, in 64 bits.
class WeightedMeans {
 public:
  void Add(const TensorDict& values, const at::Tensor& weight) {
    for (const auto& [name, value] : values) {
      TORCH_CHECK(value.defined() && value.numel() == 1, name,
                  " must be one number");
      // A mean over nothing is NaN, and must not spoil the others.
      AddSums(name, {at::where(weight != 0,
                               value.to(at::kDouble).reshape({}) * weight, 0),
                     weight});
    }
  }

  TensorDict Export() const {
    TensorDict all;
    for (const auto& [name, sums] : sums_)
      all.Set(name, at::stack({sums.weighted.cpu(), sums.weight.cpu()}));
    return all;
  }

  void AddExported(const TensorDict& exported) {
    for (const auto& [name, sums] : exported) AddSums(name, {sums[0], sums[1]});
  }

  Metrics Read(const std::string& prefix) const {
    Metrics means;
    for (const auto& [name, sums] : sums_) {
      means[prefix + name] = (sums.weighted / sums.weight).item<double>();
    }
    return means;
  }

 private:
  struct Sums {
    at::Tensor weighted;
    at::Tensor weight;
  };

  void AddSums(const std::string& name, const Sums& more) {
    const auto [sums, is_new] = sums_.try_emplace(name, more);
    if (is_new) return;
    sums->second = {sums->second.weighted + more.weighted,
                    sums->second.weight + more.weight};
  }

  std::map<std::string, Sums> sums_;
};

void KeepAllButScalars(const LogRecord& from, const std::string& prefix,
                       LogRecord& to) {
  to.histograms.Merge(from.histograms, prefix);
  to.images.Merge(from.images, prefix);
  for (const auto& [name, text] : from.texts) to.texts[prefix + name] = text;
}

// This rank's samples: whole batches, so that they are those of one process.
std::pair<std::int64_t, std::int64_t> OwnRange(const Phase& phase,
                                               const ExperimentConfig& config) {
  if (ShareCount(config.trainer()) == 1) return {0, phase.count};
  const std::int64_t size = EvalBatchSize(config.data());
  const std::int64_t batches = (phase.count + size - 1) / size;
  const int ranks = phase.strategy->size();
  const auto start = [&](std::int64_t rank) {
    return std::min((rank * batches + ranks - 1) / ranks * size, phase.count);
  };
  return {start(phase.strategy->rank()), start(phase.strategy->rank() + 1)};
}

void MergeRanks(Strategy& strategy, at::Device device, WeightedMeans& means,
                MetricSet& metrics) {
  TensorFile own;
  own.tensors.Merge(means.Export(), "means/");
  own.tensors.Merge(metrics.Export(), "metrics/");
  means = {};
  std::vector<TensorDict> states;
  for (const TensorFile& file : strategy.AllGatherTensors(own)) {
    means.AddExported(file.tensors.Under("means/"));
    states.push_back(file.tensors.Under("metrics/"));
  }
  metrics.Import(states, device);
}

Phase Limited(const char* prefix, Dataset* dataset, std::int64_t size,
              const ExperimentConfig& config, const BatchAmountConfig& limit,
              const char* field, std::int64_t rank_batch_size) {
  const std::int64_t batch_size =
      rank_batch_size * ShareCount(config.trainer());
  const std::int64_t batches =
      LimitBatches((size + batch_size - 1) / batch_size, limit, field);
  return {.prefix = prefix,
          .dataset = dataset,
          .count = std::min(size, batches * batch_size)};
}

// As a double. Copying a number to a GPU would wait for it, and filling does
// not.
at::Tensor Beside(const at::Tensor& loss, const at::Tensor& weight) {
  if (!loss.defined() || loss.is_cpu() || !weight.is_cpu())
    return weight.to(at::kDouble).reshape({});
  return at::full({}, weight.item<double>(), loss.options().dtype(at::kDouble));
}

std::int64_t SizeOf(const Dataset* split) {
  return split == nullptr ? 0 : split->size();
}

MetricSet MetricsOf(const ExperimentConfig& config, const DataSpec& spec) {
  return {config.metrics(), spec, config.trainer().move_metrics_to_cpu()};
}

}  // namespace

Phase ValidationPhase(const DataModule& data, const ExperimentConfig& config,
                      Dataset* instead) {
  const TrainerConfig& trainer = config.trainer();
  if (instead != nullptr || !Overfits(trainer)) {
    Dataset* const val = instead != nullptr ? instead : data.splits().val.get();
    return Limited("val/", val, SizeOf(val), config,
                   trainer.limit_val_batches(), "limit_val_batches",
                   EvalBatchSize(config.data()));
  }
  Dataset* const train = data.splits().train.get();
  std::int64_t size = SizeOf(train);
  if (config.data().drop_last())
    size -= size % (config.data().batch_size() * ShareCount(trainer));
  return Limited("val/", train, size, config, trainer.overfit_batches(),
                 "overfit_batches", config.data().batch_size());
}

Phase TestPhase(const DataModule& data, const ExperimentConfig& config,
                Dataset* instead) {
  Dataset* const test = instead != nullptr ? instead : data.splits().test.get();
  return Limited("test/", test, SizeOf(test), config,
                 config.trainer().limit_test_batches(), "limit_test_batches",
                 EvalBatchSize(config.data()));
}

bool ValidatesOnAHandful(const DataModule& data,
                         const ExperimentConfig& config) {
  const DataSpec& spec = data.spec();
  // Other samples, such as images to render, may each tell a great deal.
  const std::int64_t targets = spec.num_classes > 0 && spec.target_shape.empty()
                                   ? 1
                                   : std::ssize(spec.target_names);
  const std::int64_t count = ValidationPhase(data, config).count * targets;
  return config.checkpoint().monitor().starts_with("val/") && count > 0 &&
         count < config.checkpoint().min_val_samples();
}

void CheckMetrics(const ExperimentConfig& config, const DataSpec& spec) {
  MetricsOf(config, spec);
}

void InEvaluation(Model& model, const TrainerConfig& config,
                  absl::FunctionRef<void()> passes) {
  const bool needs_gradients =
      dynamic_cast<NeedsGradientsInEvaluation*>(&model) != nullptr;
  const at::AutoGradMode grad_mode(needs_gradients);
  const FastKernels kernels(!config.stock_kernels());
  const Autocast autocast(model.device().type(),
                          ComputeType(config.precision()));
  try {
    passes();
  } catch (const c10::Error& error) {
    TORCH_CHECK(needs_gradients ||
                    !absl::StrContains(error.msg(), "does not require grad"),
                "it takes a gradient, and autograd is off in evaluation; to "
                "keep it on, derive the "
                "model from sconce::NeedsGradientsInEvaluation too");
    throw;
  }
}

void Detach(TensorDict& tensors) {
  tensors.Transform([](const std::string& /*name*/, const at::Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad() ? tensor.detach()
                                                      : tensor;
  });
}

Evaluated Evaluate(Model& model, const Phase& phase,
                   const ExperimentConfig& config, const DataSpec& spec,
                   LogRecord* record) {
  const at::NoGradGuard no_grad;
  const KeepRandomState keep_random_state;
  const absl::Cleanup restore_modes = [&, modes = PathsInEvalMode(model)] {
    SetModes(model, modes);
  };
  model.eval();

  WeightedMeans means;
  MetricSet metrics = MetricsOf(config, spec);
  const auto evaluate = [&](const TensorDict& batch, std::int64_t begin,
                            std::int64_t samples) {
    LogRecord logged;
    EvaluatedBatch evaluated = {
        .batch = batch,
        .split = std::string(phase.prefix, std::strlen(phase.prefix) - 1),
        .index = begin / EvalBatchSize(config.data())};
    TensorDict values;
    InEvaluation(model, config.trainer(), [&] {
      const LogCapture capture(&logged);
      const WithoutLogits unread(model, !metrics.needs_outputs());
      evaluated.outputs = model.forward(batch);
      evaluated.loss = model.ComputeLoss(batch, evaluated.outputs);
      values = model.ComputeMetrics(batch, evaluated.outputs);
    });
    Detach(evaluated.outputs);
    CheckLossSettingsWereUsed(model);
    at::Tensor& weight = evaluated.loss.weight;
    weight = Beside(
        evaluated.loss.value,
        weight.defined() ? weight : at::scalar_tensor(samples, at::kDouble));
    values.Merge(logged.scalars);
    at::Tensor& count = evaluated.loss.count;
    count = count.defined() ? Beside(evaluated.loss.value, count) : weight;
    TensorDict others;
    for (const auto& [name, value] : values) {
      if (name != "loss") others.Set(name, value);
    }
    means.Add(others, count);
    means.Add({{"loss", evaluated.loss.value}}, weight);
    metrics.Add(evaluated);
    if (phase.observe) phase.observe(evaluated, begin);
    if (begin == 0 && record != nullptr)
      KeepAllButScalars(logged, phase.prefix, *record);
  };
  RunPasses(model, [&] {
    const auto [first, end] = OwnRange(phase, config);
    ForEachBatch(*phase.dataset, first, end, config.data(), evaluate);
  });
  if (phase.strategy->size() > 1)
    MergeRanks(*phase.strategy, model.device(), means, metrics);

  Evaluated result = {.metrics = means.Read(phase.prefix)};
  for (const auto& [name, value] : metrics.Take()) {
    if (value.numel() == 1) {
      result.metrics[phase.prefix + name] = value.item<double>();
    } else {
      result.tensors.Set(name, value);
    }
  }
  if (record != nullptr && !config.metrics().empty())
    record->tensors.Merge(result.tensors, phase.prefix);
  return result;
}

}  // namespace sconce::internal
