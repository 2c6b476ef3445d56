#ifndef SCONCE_TRAINER_PARAMETER_GROUP_H_
#define SCONCE_TRAINER_PARAMETER_GROUP_H_

#include <optional>
#include <string>

namespace sconce {

// Parameters that learn at one rate.
struct ParameterGroup {
  // The optimizer's name, and after it "/group0" and so on for a config's
  // groups.
  std::string name;
  double lr = 0;
  double weight_decay = 0;
  // Adam's is its first beta.
  std::optional<double> momentum;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_PARAMETER_GROUP_H_
