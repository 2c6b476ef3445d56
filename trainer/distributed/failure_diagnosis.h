// Finds out, through the store, why a job of several ranks is ending.

#ifndef SCONCE_TRAINER_DISTRIBUTED_FAILURE_DIAGNOSIS_H_
#define SCONCE_TRAINER_DISTRIBUTED_FAILURE_DIAGNOSIS_H_

#include <cstdint>
#include <future>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "absl/status/status.h"
#include "sconce/trainer/plugin.h"

namespace sconce::internal {

// What one rank saw.
struct FailureReport {
  enum class Kind : char {
    kOwnError = 'E',
    kTimeout = 'T',
    kLostContact = 'L'
  };

  Kind kind = Kind::kOwnError;
  absl::Status error;
};

// The first cause, with its rank. Returns within four seconds, even if the
// store hangs. The code is Cancelled if another rank reports the same.
absl::Status DiagnoseFailure(const c10::intrusive_ptr<c10d::Store>& store,
                             const RankPlace& place, const FailureReport& own);

// Tells a rank that is waiting for others that another rank has failed.
class FailureWatch {
 public:
  // It never waits for the store, so an answer comes with a later call.
  bool HasBegun(const c10::intrusive_ptr<c10d::Store>& store);

 private:
  std::future<bool> answer_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FAILURE_DIAGNOSIS_H_
