#ifndef SCONCE_MODULES_METRICS_METRIC_SET_H_
#define SCONCE_MODULES_METRICS_METRIC_SET_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sconce/modules/metric.h"
#include "sconce/modules/metric.pb.h"

namespace sconce::internal {

// The metrics of an evaluation, and their states. Besides the configured ones
// it has rmse, mae and r2 for regression, perplexity for tokens, iou for
// pixels, f1 for multi-label data, and the confusion matrix for 2 to 100
// classes; one of these that does not fit a batch
// is dropped for good. A configured metric's failure, in any method, is a
// StatusError that starts with "metrics[i]".
class MetricSet {
 public:
  // `on_host` keeps the states on the CPU.
  MetricSet(const google::protobuf::RepeatedPtrField<MetricConfig>& configured,
            const DataSpec& spec, bool on_host);

  // It is false if the loss is all that they read.
  bool needs_outputs() const { return needs_outputs_; }

  void Add(const EvaluatedBatch& evaluated);

  // For ranks that each saw a part of the batches: what one has gathered, and
  // all of theirs in place of that, on `device`.
  TensorDict Export() const;
  void Import(std::span<const TensorDict> exported, at::Device device);

  // The results over the batches since the last call; none without a batch.
  TensorDict Take();

 private:
  struct Entry {
    // Such as "metrics[0] (sconce.f1)". Empty if it was not configured.
    std::string label;
    std::shared_ptr<Metric> metric;
    // In the batches' order, each more than twice as large as the next. So sums
    // keep one state, and lists are copied a logarithmic number of times.
    std::vector<TensorDict> states;
    // Its place before any was dropped.
    std::size_t number = 0;
  };

  void Observe(const EvaluatedBatch& evaluated, Entry& entry) const;

  // The configured ones come first.
  std::vector<Entry> entries_;
  bool on_host_;
  bool needs_outputs_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_METRICS_METRIC_SET_H_
