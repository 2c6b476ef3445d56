#include "sconce/modules/metric.h"

#include <span>
#include <string>

namespace sconce {

TensorDict Metric::Merge(std::span<const TensorDict> states) const {
  TensorDict total = states.front();
  for (const TensorDict& state : states.subspan(1)) {
    total.Transform([&](const std::string& name, const at::Tensor& sum) {
      return sum + state.at(name);
    });
  }
  return total;
}

}  // namespace sconce
