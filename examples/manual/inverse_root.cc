// A learning rate schedule that needs no length.

#include <cmath>
#include <cstdint>

#include "sconce/examples/manual/inverse_root.pb.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/schedule.h"

class InverseRoot : public sconce::RateCurve {
 public:
  using Config = acme::InverseRootConfig;

  explicit InverseRoot(const Config& /*config*/) {}

  bool needs_length() const override { return false; }

  double Factor(std::int64_t step, std::int64_t /*steps*/) const override {
    return 1 / std::sqrt(step + 1);
  }
};

SCONCE_REGISTER(sconce::RateCurve, InverseRoot);
