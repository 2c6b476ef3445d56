#ifndef SCONCE_TRAINER_PREDICT_ENCODING_H_
#define SCONCE_TRAINER_PREDICT_ENCODING_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/trainer/predict/predicted_batch.h"

namespace sconce::internal {

enum class OutputFormat : std::uint8_t {
  kCsv,
  kJsonLines,
  kNpy,
  // CSV, but generated text as it is.
  kConsole,
};

// By the extension, in any letter case.
absl::StatusOr<OutputFormat> FormatOf(const std::filesystem::path& path);

// Turns batches, given in order, into the bytes of one file.
class PredictionEncoder {
 public:
  explicit PredictionEncoder(OutputFormat format) : format_(format) {}

  // Throws if the format has columns and the batch's differ from the first's.
  std::string Encode(const PredictedBatch& batch);

 private:
  void CheckLayout(const PredictedBatch& batch);

  OutputFormat format_;
  std::string layout_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PREDICT_ENCODING_H_
