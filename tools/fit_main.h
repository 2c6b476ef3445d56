#ifndef SCONCE_TOOLS_FIT_MAIN_H_
#define SCONCE_TOOLS_FIT_MAIN_H_

#include <memory>
#include <vector>

#include "sconce/trainer/callback.h"
#include "sconce/trainer/experiment.h"

namespace sconce {

// Makes a program into `train` for one experiment, and returns its exit status.
// It takes all of `train`'s commands, flags and overrides, starts ranks, and
// saves when it gets a signal. Return its result from `main`.
int FitMain(int argc, char** argv, const Experiment& experiment,
            std::vector<std::shared_ptr<Callback>> callbacks = {});

}  // namespace sconce

#endif  // SCONCE_TOOLS_FIT_MAIN_H_
