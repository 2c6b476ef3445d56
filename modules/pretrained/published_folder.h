// What the files beside a published model's weights say about its data. Errors
// are thrown.

#ifndef SCONCE_MODULES_PRETRAINED_PUBLISHED_FOLDER_H_
#define SCONCE_MODULES_PRETRAINED_PUBLISHED_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/data_spec.h"

namespace sconce::internal {

// Returns the folder with a config.json that `weights` is, or in which it has a
// usual name; or nothing.
std::filesystem::path FolderOfWeights(const std::filesystem::path& weights);

struct PublishedFolder {
  // It describes the data that the model's own head is for, which may be none.
  DataSpec spec;
  // Whether it classifies, regresses or writes as it is.
  bool has_head = false;
  bool has_tokenizer = false;
  bool is_encoder = false;
  bool has_encoder_and_decoder = false;
  bool has_token_types = true;
  // The most tokens that it has positions for.
  std::optional<std::int64_t> context;
};

PublishedFolder DescribePublished(const std::filesystem::path& folder);

// Gives `spec` the published head's classes or scaling, if that head is for the
// same targets.
void TakePublishedTargets(const PublishedFolder& published, DataSpec& spec);

// Whether the head's outputs mean what `spec` asks for, as far as their names
// tell.
bool HeadFits(const PublishedFolder& published, const DataSpec& spec);

// Its members are as in ImagesConfig.
struct ImagePreprocessing {
  std::vector<std::int32_t> resize;
  std::vector<std::int32_t> size;
  bool is_bicubic = false;
  bool crop_rounds_down = false;
  std::vector<double> mean;
  std::vector<double> deviation;
};

// Reads Transformers' preprocessor_config.json or timm's pretrained_cfg, if
// there is one.
std::optional<ImagePreprocessing> ReadImagePreprocessing(
    const std::filesystem::path& folder);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_PUBLISHED_FOLDER_H_
