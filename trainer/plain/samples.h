#ifndef SCONCE_TRAINER_PLAIN_SAMPLES_H_
#define SCONCE_TRAINER_PLAIN_SAMPLES_H_

#include <memory>

#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/experiment.h"

namespace sconce::internal {

// Returns the samples as "input" and "target", or null if there are none. Where
// a torch::data::Dataset draws from LibTorch's generator, each sample's draws
// become a function of the run's seed, the epoch and its index. Errors are
// thrown.
std::shared_ptr<Dataset> DatasetOf(const Samples& samples);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PLAIN_SAMPLES_H_
