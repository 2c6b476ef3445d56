// A metric whose state is a sum and a count, so that batching cannot change it.

#include <tuple>

#include "sconce/examples/manual/margin.pb.h"
#include "sconce/modules/metric.h"
#include "sconce/registry/registry.h"

using sconce::TensorDict;

class Margin : public sconce::Metric {
 public:
  using Config = acme::MarginConfig;

  explicit Margin(const Config& /*config*/) {}

  TensorDict Observe(const sconce::EvaluatedBatch& seen) const override {
    const at::Tensor top = std::get<0>(seen.outputs.at("logits").topk(2));
    const at::Tensor margins = -top.to(at::kDouble).diff();
    return {{"sum", margins.sum()}, {"count", at::ones_like(margins).sum()}};
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"margin", state.at("sum") / state.at("count")}};
  }
};

SCONCE_REGISTER(sconce::Metric, Margin);
