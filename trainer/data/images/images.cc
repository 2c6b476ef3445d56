// Registers [sconce.images].

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/images/folders.h"
#include "sconce/trainer/data/images/image_files.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/images/masked_images.h"
#include "sconce/trainer/data/images/pairs.h"
#include "sconce/trainer/data/images/scaling.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/raw_inputs.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kUsualSide = 64;

class LabelledImages : public ImageFiles {
 public:
  using ImageFiles::ImageFiles;

  // Null if there are no images.
  static absl::StatusOr<std::shared_ptr<LabelledImages>> Create(
      const ClassFolders& folders, const std::vector<std::string>& class_names,
      const ImageTransform& transform) {
    std::vector<std::string> files;
    std::vector<std::int64_t> labels;
    for (const auto& [name, paths] : folders.images) {
      const auto found = std::ranges::find(class_names, name);
      if (!paths.empty() && found == class_names.end()) {
        return absl::InvalidArgumentError(
            (folders.folder / name).string() +
            ": the training images have no class of this name; rename the "
            "folder or, if its images have no labels, move it out of data.path "
            "and give it to predict");
      }
      labels.insert(labels.end(), paths.size(), found - class_names.begin());
      files.insert(files.end(), paths.begin(), paths.end());
    }
    if (labels.empty()) return nullptr;
    auto dataset = std::make_shared<LabelledImages>(
        folders.folder, std::move(files), transform);
    dataset->labels_ = at::tensor(labels, at::kLong);
    return dataset;
  }

  TensorDict Gather(const BatchRequest& request) override {
    return {{"input", ImageFiles::Gather(request).at("input")},
            {"target", labels_.index_select(0, request.indices)}};
  }

  std::vector<std::int64_t> CountClasses(const at::Tensor& indices,
                                         std::int64_t classes) const {
    const at::Tensor counts =
        labels_.index_select(0, indices).bincount({}, classes);
    const std::int64_t* const first = counts.const_data_ptr<std::int64_t>();
    return {first, first + classes};
  }

 private:
  at::Tensor labels_;
};

absl::StatusOr<std::vector<std::string>> ClassNames(const ClassFolders& train,
                                                    bool skip_empty) {
  std::vector<std::string> names;
  for (const auto& [name, paths] : train.images) {
    if (!paths.empty()) {
      names.push_back(name);
      continue;
    }
    const std::string cause = (train.folder / name).string() +
                              ": this class has no image to train on";
    if (!skip_empty) {
      return absl::InvalidArgumentError(cause +
                                        "; remove it, or set skip_corrupt");
    }
    LOG(WARNING) << "Skipped " << cause;
  }
  if (names.size() > 1) return names;
  return absl::InvalidArgumentError(
      absl::StrCat(train.folder.string(),
                   ": training needs a folder of images for each of two or "
                   "more classes, and finds ",
                   names.size()));
}

// Checks the files, and drops those that are skipped. They count towards the
// content all the same, so that a run can turn skip_corrupt on as it resumes.
absl::StatusOr<SampleIdentities> Survey(const SplitBy& by, ImageSurvey& survey,
                                        ClassFolders& split) {
  SampleIdentities identities;
  DataContent& content = identities.content;
  for (auto& [name, paths] : split.images) {
    const std::vector<std::string> all = paths;
    ABSL_RETURN_IF_ERROR(survey.Add(paths));
    for (const std::string& path : all)
      content.digest = Mix(Mix(content.digest, Hash(name)), survey.KeyOf(path));
    content.files.insert(content.files.end(), all.begin(), all.end());
    for (const std::string& path : paths) {
      identities.keys.push_back(survey.KeyOf(path));
      identities.classes.push_back(Hash(name));
      if (by.group != "folder") continue;
      const auto below =
          std::filesystem::path(path).lexically_relative(split.folder / name);
      if (!below.has_parent_path())
        return absl::InvalidArgumentError(
            path +
            ": is in no folder below its class's, which split_by_group needs");
      identities.groups.push_back(Hash(below.begin()->string()));
    }
  }
  return identities;
}

std::string Abridged(std::vector<std::string> names) {
  constexpr std::size_t kMostShown = 10;
  if (names.size() > kMostShown) {
    names.resize(kMostShown);
    names.emplace_back("...");
  }
  return absl::StrJoin(names, ", ");
}

absl::Status NoImages(const ImagesConfig& config) {
  return absl::NotFoundError(config.path() +
                             ": has no JPEG, PNG, WebP or TIFF to use");
}

// How the files are read. Format version 1 knew only JPEG and PNG, dropped
// alpha, and took the upper 8 of any 16 bits.
struct Reading {
  ImagesConfig config;
  ImageFormats formats = ImageFormats::kAll;
  bool shows_alpha = true;
};

Reading ReadingFor(const ImagesConfig& config, const FittedData* fitted,
                   bool is_new_run) {
  Reading reading = {.config = WithScalingOf(fitted, config)};
  if (is_new_run || fitted->format_version > 1) return reading;
  if (!config.has_bit_depth()) reading.config.set_bit_depth(16);
  reading.formats = ImageFormats::kJpegAndPng;
  reading.shows_alpha = false;
  return reading;
}

absl::StatusOr<LoadedImages> LoadClasses(const Reading& reading,
                                         const SplitPlan& plan) {
  const ImagesConfig& config = reading.config;
  if (config.has_ignore_index() || !config.mask_path().empty()) {
    return absl::InvalidArgumentError(
        "ignore_index and mask_path are for masks, but this run has a class "
        "for each image");
  }
  ABSL_ASSIGN_OR_RETURN(ImageFolders folders,
                        ListClasses(config.path(), reading.formats));
  ImageSurvey survey(config);
  ABSL_ASSIGN_OR_RETURN(const SampleIdentities train,
                        Survey(plan.by, survey, folders.train));
  const std::vector<std::int64_t> shape = survey.SuitableShape(kUsualSide);
  ABSL_ASSIGN_OR_RETURN(const SampleIdentities val,
                        Survey({}, survey, folders.val));
  ABSL_ASSIGN_OR_RETURN(const SampleIdentities test,
                        Survey({}, survey, folders.test));
  survey.WarnOfSkipped();
  LoadedImages loaded = {.config = survey.WithBitDepth()};
  DataSpec& spec = loaded.spec;
  ABSL_RETURN_IF_ERROR(loaded.SetSpec(plan, shape, [&] {
    return ClassNames(folders.train, config.skip_corrupt());
  }));
  ABSL_ASSIGN_OR_RETURN(const ImageTransform transform,
                        ImageTransform::Create(loaded.config, spec.input_shape,
                                               reading.shows_alpha));
  spec.input_shape = transform.shape();

  const auto dataset = [&](const ClassFolders& split) {
    return LabelledImages::Create(split, spec.class_names, transform);
  };
  ABSL_ASSIGN_OR_RETURN(const auto samples, dataset(folders.train));
  ABSL_ASSIGN_OR_RETURN(const auto val_set, dataset(folders.val));
  ABSL_ASSIGN_OR_RETURN(const auto test_set, dataset(folders.test));
  if (samples == nullptr) return NoImages(config);
  ABSL_RETURN_IF_ERROR(loaded.SetSplits(
      plan, {samples, val_set, test_set}, {train, val, test},
      [&](const at::Tensor& indices) {
        return samples->CountClasses(indices, spec.num_classes);
      }));
  return loaded;
}

class ImageData : public DataModule {
 public:
  using Config = ImagesConfig;
  using DataModule::DataModule;

  static absl::StatusOr<std::unique_ptr<ImageData>> Create(
      const Config& config, const SplitPlan& plan) {
    const bool is_new_run = plan.fitted == nullptr || plan.extends_fitted();
    if (plan.extends_fitted())
      ABSL_RETURN_IF_ERROR(CheckKeepsScaling(*plan.fitted, config));
    const Reading reading = ReadingFor(WithScalingOf(plan.published, config),
                                       plan.fitted.get(), is_new_run);
    // The config's own faults first, since the survey may take long.
    ABSL_RETURN_IF_ERROR(
        ImageTransform::Create(reading.config, {3, 1, 1}).status());
    const bool has_masks =
        is_new_run ? HasMasks(config) : !plan.fitted->spec.target_shape.empty();
    ABSL_ASSIGN_OR_RETURN(LoadedImages loaded,
                          has_masks ? LoadMaskedImages(reading.config, plan)
                                    : LoadClasses(reading, plan));
    if (!is_new_run)
      ABSL_RETURN_IF_ERROR(CheckDepthIsKnown(reading.config, loaded.config));
    const DataSpec& spec = loaded.spec;
    const int depth =
        loaded.config.has_bit_depth() ? loaded.config.bit_depth() : 16;
    LOG(INFO) << "Images " << (has_masks ? "with masks " : "") << "of "
              << spec.num_classes << " classes (" << Abridged(spec.class_names)
              << "), as " << absl::StrJoin(spec.input_shape, " x ")
              << (depth < 16 ? absl::StrCat("; those of 16 bits use ", depth)
                             : "");
    auto data = std::make_unique<ImageData>(spec, std::move(loaded.splits));
    data->preprocessing_ = StoredScaling(loaded.config);
    return data;
  }

  TensorFile Preprocessing() const override { return preprocessing_; }

 private:
  TensorFile preprocessing_;
};

SCONCE_REGISTER(DataModule, ImageData);

struct NewImages {
  using Config = ImagesConfig;

  static absl::StatusOr<std::unique_ptr<NewInputs>> Create(
      const Config& config, const FittedData& fitted) {
    const Reading reading = ReadingFor(config, &fitted, /*is_new_run=*/false);
    const std::vector<std::int64_t>& shape = fitted.spec.input_shape;
    ABSL_RETURN_IF_ERROR(
        ImageTransform::Create(reading.config, shape).status());
    const bool segments = !fitted.spec.target_shape.empty();
    ABSL_ASSIGN_OR_RETURN(std::vector<std::string> paths,
                          segments
                              ? ListImagesWithoutMasks(config)
                              : ListImages(config.path(), reading.formats));
    ImageSurvey survey(reading.config);
    ABSL_RETURN_IF_ERROR(survey.Add(paths));
    survey.WarnOfSkipped();
    const ImagesConfig decided = survey.WithBitDepth();
    ABSL_RETURN_IF_ERROR(CheckDepthIsKnown(reading.config, decided));
    ABSL_ASSIGN_OR_RETURN(
        const ImageTransform transform,
        ImageTransform::Create(segments ? Uncropped(decided, shape) : decided,
                               shape, reading.shows_alpha));
    if (paths.empty()) return NoImages(config);
    return std::make_unique<ImageFiles>(config.path(), std::move(paths),
                                        transform);
  }
};
SCONCE_REGISTER(NewInputs, NewImages);

// An ONNX graph takes pixels from 0 to 1, already resized and cropped.
struct RawPixels {
  using Config = ImagesConfig;

  static std::shared_ptr<RawInputs> Create(const Config& given,
                                           const FittedData& fitted) {
    const std::vector<std::int64_t>& shape = fitted.spec.input_shape;
    const Config scaled = WithScalingOf(&fitted, given);
    const ImageTransform transform = OrThrow(ImageTransform::Create(
        fitted.spec.target_shape.empty() ? scaled : Uncropped(scaled, shape),
        shape));
    const Config& config = transform.config();
    const auto for_each_channel =
        [&](const google::protobuf::RepeatedField<double>& values,
            double unset) {
          std::vector<double> all(values.begin(), values.end());
          all.resize(config.channels(), all.empty() ? unset : all[0]);
          return all;
        };
    const std::vector<double> mean = for_each_channel(config.mean(), 0);
    const std::vector<double> deviation =
        for_each_channel(config.deviation(), 1);
    const auto raw = std::make_shared<RawInputs>(fitted.spec);
    raw->spec.input_shape = transform.shape();
    raw->encode = [mean, deviation](const at::Tensor& pixels) {
      return (pixels - at::tensor(mean, at::kFloat).view({-1, 1, 1})) /
             at::tensor(deviation, at::kFloat).view({-1, 1, 1});
    };
    raw->metadata["images"] =
        nlohmann::json(
            {{"resize", config.resize()},
             {"size", config.size()},
             {"crop_rounds_down", config.crop_rounds_down()},
             {"mean", mean},
             {"deviation", deviation},
             {"interpolation", config.interpolation() == Config::BICUBIC
                                   ? "bicubic"
                                   : "bilinear"}})
            .dump();
    return raw;
  }
};
SCONCE_REGISTER(RawInputs, RawPixels);

}  // namespace
}  // namespace sconce::internal
