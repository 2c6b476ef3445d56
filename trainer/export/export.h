#ifndef SCONCE_TRAINER_EXPORT_EXPORT_H_
#define SCONCE_TRAINER_EXPORT_EXPORT_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce {

struct ExportOptions {
  // It is a file for ONNX, and otherwise a folder that is new or empty.
  std::filesystem::path output;
  // It is "onnx", "transformers" or "peft". Unset, it is "onnx" for an output
  // that ends in .onnx.
  std::string format;
  // For "transformers", it is "float32", "bfloat16" or "float16". Unset, it is
  // the published model's own if that holds the weights exactly, and otherwise
  // float32.
  std::string dtype;
};

struct ExportSummary {
  // Where the weights came from.
  std::string source;
  // They describe what was written, a line each.
  std::vector<std::string> notes;
};

// Writes trained weights for another program, as `train export` does. It only
// reads the run's folder.
absl::StatusOr<ExportSummary> Export(ExperimentConfig config,
                                     const SavedWeights& weights,
                                     const ExportOptions& options);

}  // namespace sconce

#endif  // SCONCE_TRAINER_EXPORT_EXPORT_H_
