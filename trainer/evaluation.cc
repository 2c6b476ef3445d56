#include "sconce/trainer/evaluation.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "sconce/modules/modes.h"
#include "sconce/trainer/data/batches.h"
#include "sconce/trainer/random_state.h"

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
      const at::Tensor term =
          at::where(weight != 0, value.to(at::kDouble).reshape({}) * weight, 0);
      const auto [sums, is_new] = sums_.try_emplace(name, term, weight);
      if (is_new) continue;
      sums->second = {sums->second.weighted + term,
                      sums->second.weight + weight};
    }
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

  std::map<std::string, Sums> sums_;
};

void KeepAllButScalars(const LogRecord& from, const std::string& prefix,
                       LogRecord& to) {
  to.histograms.Merge(from.histograms, prefix);
  to.images.Merge(from.images, prefix);
  for (const auto& [name, text] : from.texts) to.texts[prefix + name] = text;
}

}  // namespace

Metrics Evaluate(Model& model, Dataset& dataset,
                 const EvaluationOptions& options) {
  const at::NoGradGuard no_grad;
  const KeepRandomState keep_random_state;
  const absl::Cleanup restore_modes = [&, modes = PathsInEvalMode(model)] {
    SetModes(model, modes);
  };
  model.eval();

  WeightedMeans means;
  for (std::int64_t begin = 0; begin < dataset.size();
       begin += options.batch_size) {
    const std::int64_t samples =
        std::min(options.batch_size, dataset.size() - begin);
    LogRecord logged;
    const LogCapture capture(&logged);
    const TensorDict batch = GatherRange(dataset, begin, samples);
    const TensorDict outputs = model.forward(batch);
    const Loss loss = model.ComputeLoss(batch, outputs);
    TensorDict values = model.ComputeMetrics(batch, outputs);
    values.Merge(logged.scalars);
    values.Set("loss", loss.value);
    means.Add(values, loss.weight.defined()
                          ? loss.weight.to(at::kDouble).reshape({})
                          : at::scalar_tensor(samples, at::kDouble));
    if (begin == 0 && options.record != nullptr) {
      KeepAllButScalars(logged, options.prefix, *options.record);
    }
  }
  return means.Read(options.prefix);
}

}  // namespace sconce::internal
