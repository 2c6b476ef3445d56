#ifndef SCONCE_TRAINER_PROGRESS_H_
#define SCONCE_TRAINER_PROGRESS_H_

#include <cstdint>
#include <map>
#include <string>

namespace sconce {

// How far a run has come, between two steps.
struct Progress {
  // Finished steps and finished epochs.
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  // The samples already taken from the current epoch.
  std::int64_t position = 0;

  bool ends_epoch() const { return step > 0 && position == 0; }

  // Counted from 0.
  std::int64_t epoch_of_last_step() const {
    return ends_epoch() ? epoch - 1 : epoch;
  }
};

// Values by full name, such as "val/accuracy".
using Metrics = std::map<std::string, double>;

}  // namespace sconce

#endif  // SCONCE_TRAINER_PROGRESS_H_
