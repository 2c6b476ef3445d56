#ifndef SCONCE_TRAINER_DATA_TABLE_READ_IN_ORDER_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_IN_ORDER_H_

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sconce::internal {

// The part of a job that runs alone, after those of the earlier jobs.
using SerialPart = absl::AnyInvocable<absl::Status()>;
// The part that runs beside other jobs.
using ParallelPart = absl::AnyInvocable<SerialPart()>;

// Runs the jobs that `next` gives, up to a null one, on a thread for each core
// and at most eight. One thread at a time calls `next`. The first job to fail
// or throw ends the work, and so the result does not depend on the threads.
absl::Status RunInOrder(absl::FunctionRef<absl::StatusOr<ParallelPart>()> next);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_IN_ORDER_H_
