#ifndef SCONCE_TRAINER_DATA_NAMED_SAMPLES_H_
#define SCONCE_TRAINER_DATA_NAMED_SAMPLES_H_

#include <cstdint>
#include <string>

namespace sconce {

// A second base for a Dataset whose samples have names, for the run's report.
class NamedSamples {
 public:
  virtual ~NamedSamples() = default;

  // Returns what a user knows the sample by, such as its file.
  virtual std::string SampleName(std::int64_t index) const = 0;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_NAMED_SAMPLES_H_
