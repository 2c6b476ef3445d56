#ifndef SCONCE_MODULES_CONFIGURABLE_H_
#define SCONCE_MODULES_CONFIGURABLE_H_

#include <utility>

#include "sconce/base/status.h"
#include "sconce/config/validate.h"

namespace sconce {

// Gives any class a read-only config, with its defaults filled in. The
// constructor throws StatusError for a config that breaks its proto's rules.
// To start from text, pass the result of `ParseConfig<Config>`.
template <typename ConfigProto>
class Configurable {
 public:
  using Config = ConfigProto;

  explicit Configurable(Config config) : config_(std::move(config)) {
    FillDefaults(&config_);
    OrThrow(ValidateConfig(config_));
  }

  const Config& config() const { return config_; }

 private:
  Config config_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_CONFIGURABLE_H_
