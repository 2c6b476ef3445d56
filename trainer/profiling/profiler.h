#ifndef SCONCE_TRAINER_PROFILING_PROFILER_H_
#define SCONCE_TRAINER_PROFILING_PROFILER_H_

#include <c10/core/Device.h>

#include <filesystem>
#include <memory>
#include <string>

#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Measures the calling thread's training while it lives.
class Profiler {
 public:
  // Null for NO_PROFILER. A trace goes to `trace_path`, unless that is empty.
  static std::unique_ptr<Profiler> Create(TrainerConfig::Profiler kind,
                                          std::filesystem::path trace_path,
                                          at::Device device);

  virtual ~Profiler() = default;

  // Call them around each step.
  virtual void BeginStep() {}
  virtual void EndStep() {}

  // Stops, and returns the table.
  virtual std::string Finish() = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PROFILING_PROFILER_H_
