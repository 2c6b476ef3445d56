#ifndef SCONCE_TRAINER_LOOP_RESULT_H_
#define SCONCE_TRAINER_LOOP_RESULT_H_

#include "sconce/trainer/loop/recorder.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/setup/set_up.h"

namespace sconce::internal {

// Loads the result of a run that has stopped training, and writes its weights.
// Unless `signal` stopped the run, it then tests them, and makes them the run's
// model. Returns the summary, which it writes too. Every rank must call it, and
// errors are thrown.
RunSummary FinishRun(PreparedRun& prepared, const Saver& saver,
                     Recorder& recorder, int signal);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_RESULT_H_
