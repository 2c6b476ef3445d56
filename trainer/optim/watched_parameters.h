#ifndef SCONCE_TRAINER_OPTIM_WATCHED_PARAMETERS_H_
#define SCONCE_TRAINER_OPTIM_WATCHED_PARAMETERS_H_

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/tree/row_changes.h"

namespace sconce::internal {

// Remembers what some parameters were like, to tell whether state that was made
// for them still fits.
class WatchedParameters {
 public:
  WatchedParameters() = default;
  explicit WatchedParameters(const TensorDict& parameters) {
    for (const auto& [name, value] : parameters) {
      const auto moved = std::make_shared<bool>(false);
      watched_.push_back(
          {.value = value,
           .sizes = value.sizes().vec(),
           .type = value.scalar_type(),
           .device = value.device(),
           .rows_moved = moved,
           .listener = AfterRowChange(
               value, [moved](const RowChange&) { *moved = true; })});
    }
  }

  // Whether they are these, in this order, and none has changed.
  bool Are(const TensorDict& parameters) const {
    return std::ranges::equal(watched_, parameters, &Watched::Is, {},
                              &TensorDict::Entry::second);
  }

  // Whether this is one of them, and has not changed.
  bool Has(const at::Tensor& parameter) const {
    return std::ranges::any_of(
        watched_, [&](const Watched& one) { return one.Is(parameter); });
  }

 private:
  struct Watched {
    at::Tensor value;
    std::vector<std::int64_t> sizes;
    at::ScalarType type = at::ScalarType::Undefined;
    at::Device device = at::kCPU;
    std::shared_ptr<bool> rows_moved;
    std::shared_ptr<void> listener;

    bool Is(const at::Tensor& now) const {
      return now.is_same(value) && !*rows_moved && now.sizes() == sizes &&
             now.scalar_type() == type && now.device() == device;
    }
  };

  std::vector<Watched> watched_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_WATCHED_PARAMETERS_H_
