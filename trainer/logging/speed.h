#ifndef SCONCE_TRAINER_LOGGING_SPEED_H_
#define SCONCE_TRAINER_LOGGING_SPEED_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

inline constexpr char kSampleRateName[] = "speed/samples_per_second";
inline constexpr char kTokenRateName[] = "speed/tokens_per_second";
inline constexpr char kShareOfPeakName[] = "speed/share_of_peak";

// Runs `work`, and returns the floating-point operations of its matrix
// products, convolutions and attention. It reads only their shapes.
std::int64_t CountFlops(absl::FunctionRef<void()> work);

// Returns the dense 16-bit operations a second of the GPU that DescribeDevice
// named, or 0 if they are not known.
double PeakFlops(std::string_view device);

// Measures how fast a run trains, without waiting for a tensor or another rank.
class SpeedMeter {
 public:
  struct Options {
    // Each rank is taken to do as much as this one.
    int ranks = 1;
    bool has_tokens = false;
    // With 0, no operations are counted.
    double peak_flops = 0;
  };

  // `seconds` is the run's training time so far, here and below.
  SpeedMeter(Options options, double seconds)
      : options_(options), since_(seconds) {}

  // Runs `learn`, which trains on `batches`.
  void Measure(std::span<const SizedBatch> batches,
               absl::FunctionRef<void()> learn);

  // Returns the speed since it last returned any. That takes some samples and,
  // unless `is_last`, a second.
  Metrics Take(double seconds, bool is_last);

 private:
  struct Work {
    double samples = 0;
    double tokens = 0;
    double flops = 0;
  };

  Options options_;
  double since_;
  Work done_;
  std::int64_t updates_ = 0;
  // An item is a token if the data has those, and else a sample.
  double flops_per_item_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_SPEED_H_
