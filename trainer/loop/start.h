#ifndef SCONCE_TRAINER_LOOP_START_H_
#define SCONCE_TRAINER_LOOP_START_H_

#include "sconce/trainer/setup/set_up.h"

namespace sconce::internal {

// Writes the files that a run has from its start, and says what it will train.
// Returns the number of threads to use. Errors are thrown.
int StartRun(PreparedRun& prepared);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_START_H_
