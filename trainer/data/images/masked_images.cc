#include "sconce/trainer/data/images/masked_images.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/images/decoder.h"
#include "sconce/trainer/data/images/image_files.h"
#include "sconce/trainer/data/images/pairs.h"
#include "sconce/trainer/data/mask_classes.h"

namespace sconce::internal {
namespace {

static_assert(Mask::kColour == MaskClasses::kColour);

constexpr std::int64_t kUsualSide = 128;

struct MaskFacts {
  absl::Status status;
  std::uint64_t key = 0;
  ImageShape shape;
  // The pixels of each value, for not many more values than may be classes.
  std::map<std::int64_t, std::int64_t> counts;
  // The values that fill a square of four pixels somewhere.
  std::set<std::int64_t> solid;
  std::string palette;
};

absl::Status Inspect(const std::string& path, std::int64_t max_pixels,
                     MaskFacts& facts) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadImageFile(path));
  facts.key = Hash(bytes);
  auto decoder = Decoder::Open(bytes, max_pixels, PixelUse::kMask);
  ABSL_RETURN_IF_ERROR(WithContext(decoder.status(), path));
  facts.palette = decoder->palette();
  const absl::StatusOr<Mask> mask = std::move(*decoder).ReadMask();
  ABSL_RETURN_IF_ERROR(WithContext(mask.status(), path));
  facts.shape = mask->shape;
  for (auto run = mask->values.begin();
       run != mask->values.end() &&
       facts.counts.size() <= MaskClasses::kMost + 1;) {
    const auto end =
        std::find_if(run, mask->values.end(),
                     [&](std::int32_t value) { return value != *run; });
    facts.counts[*run] += end - run;
    const std::int64_t width = mask->shape.width;
    if (!facts.solid.contains(*run)) {
      for (auto at = run; at + 1 < end && mask->values.end() - at > width + 1;
           ++at) {
        if (at[width] != *at || at[width + 1] != *at) continue;
        facts.solid.insert(*run);
        break;
      }
    }
    run = end;
  }
  return absl::OkStatus();
}

// The sound pairs of one split.
struct Samples {
  std::vector<std::string> images;
  std::vector<std::string> masks;
  std::vector<std::map<std::int64_t, std::int64_t>> counts;
  SampleIdentities identities;
};

// Decodes every mask, since any may hold a class of its own.
class MaskSurvey {
 public:
  MaskSurvey(const ImagesConfig& config, ImageSurvey& images)
      : config_(config), images_(images) {}

  // Skipped files count towards the content all the same, so that a run can
  // turn skip_corrupt on as it resumes.
  absl::StatusOr<Samples> Add(const std::vector<ImagePair>& pairs,
                              const SplitBy& by) {
    std::vector<std::string> sound;
    sound.reserve(pairs.size());
    for (const ImagePair& pair : pairs) sound.push_back(pair.image);
    ABSL_RETURN_IF_ERROR(images_.Add(sound));
    std::vector<MaskFacts> masks(pairs.size());
    at::parallel_for(
        0, std::ssize(pairs), 4, [&](std::int64_t begin, std::int64_t end) {
          for (std::int64_t i = begin; i < end; ++i) {
            masks[i].status =
                Inspect(pairs[i].mask, config_.max_pixels(), masks[i]);
          }
        });
    Samples samples;
    DataContent& content = samples.identities.content;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const ImagePair& pair = pairs[i];
      content.digest =
          Mix(Mix(content.digest, images_.KeyOf(pair.image)), masks[i].key);
      content.files.push_back(pair.image);
      if (!std::ranges::binary_search(sound, pair.image)) continue;
      if (config_.skip_corrupt() && absl::IsDataLoss(masks[i].status)) {
        LOG(WARNING) << "Skipped " << masks[i].status.message();
        continue;
      }
      ABSL_RETURN_IF_ERROR(Check(pair, masks[i]));
      ABSL_RETURN_IF_ERROR(Identify(pair, by, samples.identities));
      samples.images.push_back(pair.image);
      samples.masks.push_back(pair.mask);
      samples.counts.push_back(std::move(masks[i].counts));
    }
    return samples;
  }

  const std::set<std::int64_t>& values() const { return values_; }

  // Smoothing leaves many shades that occur only along edges. Small numbers are
  // labels, which may well mark thin lines or points.
  absl::Status CheckNotSmoothed() const {
    const auto shades = std::ranges::count_if(values_, [&](std::int64_t value) {
      return value > 100 && !solid_.contains(value);
    });
    if (!colours_.empty() || shades < 5 || shades < std::ssize(solid_))
      return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "the masks look smoothed: most of their ", values_.size(),
        " values occur only along edges; draw and resize them without "
        "antialiasing, or save them with a palette"));
  }

 private:
  absl::Status Check(const ImagePair& pair, const MaskFacts& mask) {
    ABSL_RETURN_IF_ERROR(mask.status);
    const ImageShape image = images_.ShapeOf(pair.image);
    if (mask.shape.width != image.width || mask.shape.height != image.height) {
      return absl::InvalidArgumentError(absl::StrCat(
          pair.mask, ": has ", mask.shape.width, " x ", mask.shape.height,
          " pixels, but its image has ", image.width, " x ", image.height));
    }
    solid_.insert(mask.solid.begin(), mask.solid.end());
    has_colours_ |= mask.counts.rbegin()->first >= Mask::kColour;
    if (has_colours_ && (!colours_.empty() || !mask.palette.empty())) {
      return absl::InvalidArgumentError(
          pair.mask +
          ": some masks have a palette and others colours, which "
          "would be separate classes; save them all in one way");
    }
    for (const auto& [value, count] : mask.counts) {
      values_.insert(value);
      if (3 * value >= std::ssize(mask.palette)) continue;
      // A program that shrinks files gives each a palette of its own.
      const std::string colour = mask.palette.substr(3 * value, 3);
      if (colours_.try_emplace(value, colour).first->second == colour) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          pair.mask, ": its palette gives ", value,
          " another colour than an earlier mask's does, so the class may be "
          "either; save the masks with one palette, or without any"));
    }
    return absl::OkStatus();
  }

  absl::Status Identify(const ImagePair& pair, const SplitBy& by,
                        SampleIdentities& identities) const {
    identities.keys.push_back(images_.KeyOf(pair.image));
    if (by.group != "folder") return absl::OkStatus();
    const std::filesystem::path name = pair.name;
    if (!name.has_parent_path()) {
      return absl::InvalidArgumentError(
          pair.image +
          ": is in no folder below the images', which split_by_group needs");
    }
    identities.groups.push_back(Hash(name.begin()->string()));
    return absl::OkStatus();
  }

  const ImagesConfig& config_;
  ImageSurvey& images_;
  std::set<std::int64_t> values_;
  std::set<std::int64_t> solid_;
  bool has_colours_ = false;
  std::map<std::int64_t, std::string> colours_;
};

class MaskedImages : public ImageFiles {
 public:
  MaskedImages(const Samples& samples, const std::string& root,
               const ImageTransform& transform, MaskClasses classes)
      : ImageFiles(root, samples.images, transform),
        masks_(samples.masks),
        classes_(std::move(classes)) {}

  TensorDict Gather(const BatchRequest& request) override {
    const at::Tensor input = ImageFiles::Gather(request).at("input");
    const at::Tensor target =
        at::empty({input.size(0), input.size(2), input.size(3)}, at::kLong);
    auto* const values = target.mutable_data_ptr<std::int64_t>();
    const std::size_t pixels = input.size(2) * input.size(3);
    ForEachFile(masks_, request,
                [&](std::int64_t i, std::string_view bytes, SplitMix* random) {
                  std::int64_t* const out = values + i * pixels;
                  const absl::Status read =
                      transform().ApplyToMask(bytes, random, out);
                  return read.ok() ? classes_.Convert({out, pixels}) : read;
                });
    return {{"input", input}, {"target", target}};
  }

 private:
  std::vector<std::string> masks_;
  MaskClasses classes_;
};

// Fails for a mask with a value that has no class.
absl::StatusOr<std::vector<std::int64_t>> CountPixels(
    const Samples& samples, const at::Tensor& indices,
    const MaskClasses& classes, std::int64_t class_count) {
  std::vector<std::int64_t> counts(class_count);
  for (const std::int64_t i : at::IntArrayRef(
           indices.const_data_ptr<std::int64_t>(), indices.numel())) {
    for (const auto& [value, pixels] : samples.counts[i]) {
      std::int64_t found = value;
      ABSL_RETURN_IF_ERROR(
          WithContext(classes.Convert({&found, 1}), samples.masks[i]));
      if (found >= 0) counts[found] += pixels;
    }
  }
  return counts;
}

}  // namespace

absl::Status LoadedImages::SetSpec(
    const SplitPlan& plan, std::vector<std::int64_t> shape,
    absl::FunctionRef<absl::StatusOr<std::vector<std::string>>()> class_names) {
  if (plan.fitted != nullptr && !plan.extends_fitted()) {
    spec = plan.fitted->spec;
    return absl::OkStatus();
  }
  spec = {.input_shape = std::move(shape), .input_kind = InputKind::kImage};
  ABSL_ASSIGN_OR_RETURN(spec.class_names, class_names());
  spec.num_classes = std::ssize(spec.class_names);
  if (plan.extends_fitted()) {
    spec.input_shape = plan.fitted->spec.input_shape;
    InheritTargets(plan.fitted->spec, spec);
  }
  if (!plan.published.empty())
    TakePublishedTargets(DescribePublished(plan.published), spec);
  return absl::OkStatus();
}

absl::Status LoadedImages::SetSplits(
    const SplitPlan& plan, const std::array<std::shared_ptr<Dataset>, 3>& sets,
    const std::array<SampleIdentities, 3>& identities,
    absl::FunctionRef<std::vector<std::int64_t>(const at::Tensor&)> count) {
  ABSL_ASSIGN_OR_RETURN(
      const DrawnSplits drawn,
      DrawSplits(plan, sets[0]->size(), identities[0],
                 {.val = sets[1] != nullptr, .test = sets[2] != nullptr}));
  if (spec.class_counts.empty()) {
    spec.class_counts = count(drawn.train);
    spec.counted_samples = drawn.train.size(0);
  }
  splits = TakeSplits(drawn,
                      {.train = sets[0],
                       .val = SubsetOf(sets[1], identities[1].content),
                       .test = SubsetOf(sets[2], identities[2].content)},
                      identities[0].content);
  return absl::OkStatus();
}

ImagesConfig Uncropped(ImagesConfig config,
                       const std::vector<std::int64_t>& shape) {
  if (!config.resize().empty() || shape.size() != 3) return config;
  if (config.size().empty())
    config.mutable_size()->Add(shape.begin() + 1, shape.end());
  if (config.size_size() == 1) config.add_size(config.size(0));
  *config.mutable_resize() = config.size();
  return config;
}

absl::StatusOr<LoadedImages> LoadMaskedImages(const ImagesConfig& config,
                                              const SplitPlan& plan) {
  ABSL_ASSIGN_OR_RETURN(const ImagePairs pairs, ListPairs(config));
  ImageSurvey images(config);
  MaskSurvey masks(config, images);
  std::array<Samples, 3> samples;
  auto& [train, val, test] = samples;
  ABSL_ASSIGN_OR_RETURN(train, masks.Add(pairs[0], plan.by));
  const std::vector<std::int64_t> shape = images.SuitableShape(kUsualSide);
  ABSL_ASSIGN_OR_RETURN(val, masks.Add(pairs[1], {}));
  ABSL_ASSIGN_OR_RETURN(test, masks.Add(pairs[2], {}));
  images.WarnOfSkipped();
  if (train.images.empty()) {
    return absl::NotFoundError(config.path() +
                               ": has no image with a mask to use");
  }

  ABSL_RETURN_IF_ERROR(masks.CheckNotSmoothed());

  LoadedImages loaded = {.config = images.WithBitDepth()};
  DataSpec& spec = loaded.spec;
  std::optional<std::int64_t> ignored;
  if (config.has_ignore_index()) ignored = config.ignore_index();
  ABSL_RETURN_IF_ERROR(loaded.SetSpec(plan, shape, [&] {
    return MaskClasses::Names(masks.values(), ignored);
  }));
  ABSL_ASSIGN_OR_RETURN(
      const ImageTransform transform,
      ImageTransform::Create(Uncropped(loaded.config, spec.input_shape),
                             spec.input_shape));
  spec.input_shape = transform.shape();
  spec.target_shape = {spec.input_shape[1], spec.input_shape[2]};
  const MaskClasses classes(spec.class_names, ignored);
  std::array<std::shared_ptr<Dataset>, 3> sets;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    if (samples[i].images.empty()) continue;
    ABSL_RETURN_IF_ERROR(CountPixels(samples[i],
                                     at::arange(std::ssize(samples[i].images)),
                                     classes, spec.num_classes)
                             .status());
    sets[i] = std::make_shared<MaskedImages>(samples[i], config.path(),
                                             transform, classes);
  }
  ABSL_RETURN_IF_ERROR(loaded.SetSplits(
      plan, sets, {train.identities, val.identities, test.identities},
      [&](const at::Tensor& indices) {
        // NOLINTNEXTLINE(modernize-type-traits): it mistakes a binding.
        return OrThrow(CountPixels(train, indices, classes, spec.num_classes));
      }));
  return loaded;
}

}  // namespace sconce::internal
