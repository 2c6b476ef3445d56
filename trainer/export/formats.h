// The writers of each format. They return lines that describe what they wrote,
// and throw their errors.

#ifndef SCONCE_TRAINER_EXPORT_FORMATS_H_
#define SCONCE_TRAINER_EXPORT_FORMATS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/trainer/data/raw_inputs.h"
#include "sconce/trainer/export/export.h"
#include "sconce/trainer/predict/inference.h"

namespace sconce::internal {

std::vector<std::string> WriteOnnx(Inference& inference, const RawInputs& raw,
                                   const std::filesystem::path& output);

// Writes a folder for Transformers or timm, or for PEFT.
std::vector<std::string> WritePublished(Inference& inference,
                                        const RawInputs& raw,
                                        const ExportOptions& options);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_EXPORT_FORMATS_H_
