// Registers [sconce.images].

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/images/folders.h"
#include "sconce/trainer/data/images/image_files.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/images/masked_images.h"
#include "sconce/trainer/data/images/pairs.h"
#include "sconce/trainer/data/images/scaling.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kUsualSide = 64;

class LabelledImages : public Dataset, public NamedSamples {
 public:
  // Null if there are no images.
  static absl::StatusOr<std::shared_ptr<LabelledImages>> Create(
      const ClassFolders& folders, const std::vector<std::string>& class_names,
      const ImageTransform& transform) {
    auto dataset = std::make_shared<LabelledImages>();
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
      dataset->paths_.insert(dataset->paths_.end(), paths.begin(), paths.end());
    }
    if (labels.empty()) return nullptr;
    dataset->labels_ = at::tensor(labels, at::kLong);
    dataset->transform_ = transform;
    dataset->root_ = folders.folder;
    return dataset;
  }

  std::int64_t size() const override { return std::ssize(paths_); }
  bool worth_prefetching() const override { return true; }

  TensorDict Gather(const BatchRequest& request) override {
    return {{"input", GatherImages(paths_, transform_, request)},
            {"target", labels_.index_select(0, request.indices)}};
  }

  std::string SampleName(std::int64_t index) const override {
    return std::filesystem::path(paths_.at(index)).lexically_relative(root_);
  }

  void CountClasses(const at::Tensor& indices, DataSpec& spec) const {
    const at::Tensor counts =
        labels_.index_select(0, indices).bincount({}, spec.num_classes);
    const std::int64_t* const first = counts.const_data_ptr<std::int64_t>();
    spec.class_counts.assign(first, first + spec.num_classes);
    spec.counted_samples = indices.size(0);
  }

 private:
  std::filesystem::path root_;
  std::vector<std::string> paths_;
  at::Tensor labels_;
  ImageTransform transform_;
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

absl::StatusOr<DataSpec> Describe(const ImagesConfig& config,
                                  const SplitPlan& plan,
                                  const ClassFolders& train,
                                  std::vector<std::int64_t> shape) {
  if (plan.fitted != nullptr && !plan.extends_fitted())
    return plan.fitted->spec;
  DataSpec spec = {.input_shape = std::move(shape),
                   .input_kind = InputKind::kImage};
  ABSL_ASSIGN_OR_RETURN(spec.class_names,
                        ClassNames(train, config.skip_corrupt()));
  spec.num_classes = std::ssize(spec.class_names);
  if (plan.extends_fitted()) {
    spec.input_shape = plan.fitted->spec.input_shape;
    InheritTargets(plan.fitted->spec, spec);
  }
  return spec;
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
  ABSL_ASSIGN_OR_RETURN(SampleIdentities train,
                        Survey(plan.by, survey, folders.train));
  const std::vector<std::int64_t> shape = survey.SuitableShape(kUsualSide);
  ABSL_ASSIGN_OR_RETURN(const SampleIdentities val,
                        Survey({}, survey, folders.val));
  ABSL_ASSIGN_OR_RETURN(const SampleIdentities test,
                        Survey({}, survey, folders.test));
  survey.WarnOfSkipped();
  LoadedImages loaded = {.config = survey.WithBitDepth()};
  DataSpec& spec = loaded.spec;
  ABSL_ASSIGN_OR_RETURN(spec, Describe(config, plan, folders.train, shape));
  ABSL_ASSIGN_OR_RETURN(const ImageTransform transform,
                        ImageTransform::Create(loaded.config, spec.input_shape,
                                               reading.shows_alpha));
  spec.input_shape = transform.shape();

  const auto dataset = [&](const ClassFolders& split) {
    return LabelledImages::Create(split, spec.class_names, transform);
  };
  ABSL_ASSIGN_OR_RETURN(const auto samples, dataset(folders.train));
  DataSplits given = {.train = samples};
  ABSL_ASSIGN_OR_RETURN(given.val, dataset(folders.val));
  ABSL_ASSIGN_OR_RETURN(given.test, dataset(folders.test));
  if (given.train == nullptr) return NoImages(config);
  given.val = SubsetOf(given.val, val.content);
  given.test = SubsetOf(given.test, test.content);
  const DataContent content = std::move(train.content);
  ABSL_ASSIGN_OR_RETURN(
      const DrawnSplits drawn,
      DrawSplits(plan, given.train->size(), std::move(train),
                 {.val = given.val != nullptr, .test = given.test != nullptr}));
  if (spec.class_counts.empty()) samples->CountClasses(drawn.train, spec);
  loaded.splits = TakeSplits(drawn, given, content);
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
    const Reading reading = ReadingFor(config, plan.fitted.get(), is_new_run);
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

class NewImages : public NewInputs {
 public:
  using Config = ImagesConfig;

  static absl::StatusOr<std::unique_ptr<NewImages>> Create(
      const Config& config, const FittedData& fitted) {
    auto images = std::make_unique<NewImages>();
    const Reading reading = ReadingFor(config, &fitted, /*is_new_run=*/false);
    const std::vector<std::int64_t>& shape = fitted.spec.input_shape;
    ABSL_RETURN_IF_ERROR(
        ImageTransform::Create(reading.config, shape).status());
    const bool segments = !fitted.spec.target_shape.empty();
    ABSL_ASSIGN_OR_RETURN(
        images->paths_, segments ? ListImagesWithoutMasks(config)
                                 : ListImages(config.path(), reading.formats));
    ImageSurvey survey(reading.config);
    ABSL_RETURN_IF_ERROR(survey.Add(images->paths_));
    survey.WarnOfSkipped();
    const ImagesConfig decided = survey.WithBitDepth();
    ABSL_RETURN_IF_ERROR(CheckDepthIsKnown(reading.config, decided));
    ABSL_ASSIGN_OR_RETURN(
        images->transform_,
        ImageTransform::Create(segments ? Uncropped(decided, shape) : decided,
                               shape, reading.shows_alpha));
    if (images->paths_.empty()) return NoImages(config);
    images->root_ = config.path();
    return images;
  }

  std::int64_t size() const override { return std::ssize(paths_); }
  bool worth_prefetching() const override { return true; }

  TensorDict Gather(const BatchRequest& request) override {
    return {{"input", GatherImages(paths_, transform_, request)}};
  }

  // From the folder that was given.
  std::string NameOf(std::int64_t index) const override {
    const std::filesystem::path path = paths_.at(index);
    return path == root_ ? path.filename() : path.lexically_relative(root_);
  }

 private:
  std::filesystem::path root_;
  std::vector<std::string> paths_;
  ImageTransform transform_;
};
SCONCE_REGISTER(NewInputs, NewImages);

}  // namespace
}  // namespace sconce::internal
