// Brings the settings files of a published model up to date with a run. Errors
// are thrown.

#ifndef SCONCE_TRAINER_EXPORT_PUBLISHED_CONFIG_H_
#define SCONCE_TRAINER_EXPORT_PUBLISHED_CONFIG_H_

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/pretrained/pretrained.pb.h"
#include "sconce/trainer/data/raw_inputs.h"

namespace sconce::internal {

// Returns the config.json in `folder`, for the run's head and for these
// weights.
nlohmann::json ConfigFor(const std::filesystem::path& folder,
                         const RawInputs& raw, const TensorDict& weights);

// Returns the files of the tokenizer, of generation and of the images'
// preprocessing, by name.
std::map<std::string, std::string> FilesFor(const std::filesystem::path& folder,
                                            const RawInputs& raw);

// Writes the run's own length and ways to generate into those files.
void ApplySettings(const PretrainedConfig::Generate& generate,
                   const DataSpec& spec,
                   std::map<std::string, std::string>& files);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_EXPORT_PUBLISHED_CONFIG_H_
