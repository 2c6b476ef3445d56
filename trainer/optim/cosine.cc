#include <cmath>
#include <numbers>

#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/cosine.pb.h"
#include "sconce/trainer/optim/schedule.h"

namespace sconce {
namespace {

class Cosine : public RateCurve {
 public:
  using Config = CosineConfig;

  explicit Cosine(const Config& config) : floor_(config.floor()) {}

  double Factor(std::int64_t step, std::int64_t steps) const override {
    const double done = static_cast<double>(step) / static_cast<double>(steps);
    return std::lerp(floor_, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
  }

 private:
  double floor_;
};
SCONCE_REGISTER(RateCurve, Cosine);

}  // namespace
}  // namespace sconce
