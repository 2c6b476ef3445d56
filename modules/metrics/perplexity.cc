#include "sconce/modules/metric.h"
#include "sconce/modules/metrics/inputs.h"
#include "sconce/modules/metrics/perplexity.pb.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

class Perplexity : public Metric {
 public:
  using Config = PerplexityConfig;

  Perplexity(const Config&, const DataSpec& data) {
    internal::ExpectClasses(data);
  }

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    const Loss& loss = evaluated.loss;
    TORCH_CHECK(loss.value.defined() && loss.weight.defined(),
                "needs a loss and its weight");
    const bool is_plain = !loss.cross_entropy.defined();
    const at::Tensor value = (is_plain ? loss.value : loss.cross_entropy)
                                 .detach()
                                 .to(at::kDouble)
                                 .reshape({});
    const at::Tensor weight =
        (is_plain || !loss.count.defined() ? loss.weight : loss.count)
            .to(at::kDouble, /*non_blocking=*/false, /*copy=*/true)
            .reshape({});
    // The loss of a batch without tokens is NaN.
    return {{"sum", at::where(weight != 0, value * weight, 0)},
            {"weight", weight}};
  }

  TensorDict Compute(const TensorDict& state) const override {
    return {{"perplexity", (state.at("sum") / state.at("weight")).exp()}};
  }
};
SCONCE_REGISTER(Metric, Perplexity);

}  // namespace
}  // namespace sconce
