#include "sconce/modules/pretrained/published_folder.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/context.h"
#include "sconce/base/json_object.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;

constexpr std::int64_t kMostClasses = 1 << 20;

std::vector<std::string> LabelsIn(const Json& config) {
  if (ValueOr(config, "label_names", Json()).is_array())
    return config["label_names"];
  const Json names = ValueOr(config, "id2label", Json::object());
  const std::int64_t count =
      names.empty() ? ValueOr(config, "num_labels",
                              ValueOr(config, "num_classes", std::int64_t{2}))
                    : std::ssize(names);
  TORCH_CHECK(count >= 0 && count <= kMostClasses,
              "it has more classes than the limit of ", kMostClasses);
  std::vector<std::string> labels(count);
  for (std::int64_t i = 0; i < count; ++i)
    labels[i] = ValueOr(names, absl::StrCat(i).c_str(), absl::StrCat(i));
  return labels;
}

void DescribeHead(const Json& config, PublishedFolder& published) {
  const std::string name =
      ValueOr(config, "architectures", Json::array({""})).at(0);
  DataSpec& spec = published.spec;
  const bool is_for_tokens = name.ends_with("ForTokenClassification");
  published.has_head =
      !published.is_encoder && spec.input_kind == InputKind::kTokens;
  if (!name.ends_with("Classification") && !config.contains("architecture"))
    return;
  spec.class_names = LabelsIn(config);
  published.has_head = !spec.class_names.empty();
  const std::string problem = ValueOr<std::string>(
      config, "problem_type",
      spec.class_names.size() == 1 && !is_for_tokens ? "regression" : "");
  if (problem == "regression") {
    spec.target_names = std::exchange(spec.class_names, {});
    spec.target_means.assign(spec.target_names.size(), 0);
    spec.target_deviations.assign(spec.target_names.size(), 1);
  }
  spec.num_classes = std::ssize(spec.class_names);
  spec.multi_label = problem == "multi_label_classification";
  if (is_for_tokens) spec.target_shape = {published.context.value_or(512)};
}

bool IsOnlyANumber(const std::string& name) {
  int ignored = 0;
  return absl::SimpleAtoi(absl::StripPrefix(name, "LABEL_"), &ignored);
}

bool IsSameKind(const DataSpec& a, const DataSpec& b) {
  return a.multi_label == b.multi_label &&
         a.target_shape.empty() == b.target_shape.empty() &&
         a.target_names.size() == b.target_names.size();
}

std::vector<double> PerChannel(const Json& values) {
  return values.is_array() ? values.get<std::vector<double>>()
                           : std::vector{values.get<double>()};
}

// A size is a side, a height and a width, or the shorter side.
std::vector<std::int32_t> SizeIn(const Json& size) {
  if (size.is_number()) return {size, size};
  TORCH_CHECK(size.is_object() && !size.contains("longest_edge"), "the size ",
              size.dump(), " is not supported");
  if (size.contains("shortest_edge"))
    return {size["shortest_edge"].get<std::int32_t>()};
  return {size.at("height"), size.at("width")};
}

ImagePreprocessing FromTimm(const Json& config) {
  const std::string interpolation =
      ValueOr<std::string>(config, "interpolation", "bicubic");
  const std::string mode = ValueOr<std::string>(config, "crop_mode", "center");
  const Json shape = ValueOr(config, "input_size", Json::array({3, 224, 224}));
  ImagePreprocessing images = {
      .size = {shape.at(1), shape.at(2)},
      .is_bicubic = interpolation == "bicubic",
      .mean = PerChannel(
          ValueOr(config, "mean", Json::array({0.485, 0.456, 0.406}))),
      .deviation = PerChannel(
          ValueOr(config, "std", Json::array({0.229, 0.224, 0.225})))};
  TORCH_CHECK(images.is_bicubic || interpolation == "bilinear",
              "the interpolation ", interpolation, " is not supported");
  TORCH_CHECK(mode == "squash" ||
                  (mode == "center" && images.size[0] == images.size[1]),
              "the crop_mode ", mode, " is not supported for its input_size");
  for (int i = 0; i < (mode == "squash" ? 2 : 1); ++i)
    images.resize.push_back(static_cast<std::int32_t>(std::clamp(
        images.size[i] / ValueOr(config, "crop_pct", 0.875), 0.0, 1e6)));
  return images;
}

ImagePreprocessing FromTransformers(const Json& config, bool is_resnet) {
  const std::string type =
      ValueOr(config, "image_processor_type",
              ValueOr<std::string>(config, "feature_extractor_type",
                                   is_resnet ? "ConvNext" : "ViT"));
  const bool is_convnext = type.starts_with("ConvNext");
  TORCH_CHECK(is_convnext || type.starts_with("ViT") ||
                  type.starts_with("DeiT") ||
                  (type.starts_with("Bit") && config.contains("image_mean") &&
                   config.contains("do_center_crop") &&
                   config.contains("resample") && config.contains("size")),
              type, " is not supported");
  for (const auto& [key, value] : config.items()) {
    const bool is_known = key == "do_resize" || key == "do_rescale" ||
                          key == "do_normalize" || key == "do_center_crop" ||
                          key == "do_convert_rgb";
    TORCH_CHECK(!key.starts_with("do_") || is_known || value != true, key,
                " is not supported");
  }
  const bool is_deit = type.starts_with("DeiT");
  const int resample =
      ValueOr(config, "resample", is_convnext || is_deit ? 3 : 2);
  TORCH_CHECK(
      (resample == 2 || resample == 3) && ValueOr(config, "do_resize", true),
      "only bilinear and bicubic resizing are supported");
  ImagePreprocessing images = {
      .resize = SizeIn(ValueOr(config, "size",
                               Json(is_convnext ? 384 : 224 + 32 * is_deit))),
      .is_bicubic = resample == 3,
      .crop_rounds_down = true};
  images.size = {images.resize.front(), images.resize.back()};
  if (is_convnext) {
    const double shorter = std::clamp(
        images.size[0] / ValueOr(config, "crop_pct", 0.875), 0.0, 1e6);
    images.resize = images.size[0] < 384
                        ? std::vector{static_cast<std::int32_t>(shorter)}
                        : images.size;
  } else if (ValueOr(config, "do_center_crop", is_deit)) {
    images.size = SizeIn(ValueOr(config, "crop_size", Json(224)));
  }
  // Sconce's values are already divided by 255.
  const double scale = 255 * (ValueOr(config, "do_rescale", true)
                                  ? ValueOr(config, "rescale_factor", 1 / 255.0)
                                  : 1);
  const bool normalizes = ValueOr(config, "do_normalize", true);
  images.mean = PerChannel(normalizes ? ValueOr(config, "image_mean", Json(0.5))
                                      : Json(0));
  images.deviation = PerChannel(
      normalizes ? ValueOr(config, "image_std", Json(0.5)) : Json(1));
  for (std::vector<double>* const values : {&images.mean, &images.deviation}) {
    for (double& value : *values) value /= scale;
  }
  return images;
}

}  // namespace

Path FolderOfWeights(const Path& weights) {
  const std::string name = weights.filename();
  std::error_code ignored;
  const bool is_in_folder =
      !std::filesystem::is_directory(weights, ignored) &&
      (name.starts_with("model.") || name.starts_with("pytorch_model."));
  const Path folder =
      is_in_folder ? std::filesystem::absolute(weights).parent_path() : weights;
  return !weights.empty() &&
                 std::filesystem::exists(folder / "config.json", ignored)
             ? folder
             : Path();
}

PublishedFolder DescribePublished(const Path& folder) {
  const Json config = OrThrow(ReadJsonObject(folder / "config.json"));
  PublishedFolder published;
  InContext((folder / "config.json").string(), [&] {
    const std::string type = ValueOr<std::string>(config, "model_type", "");
    DataSpec& spec = published.spec;
    spec.vocabulary_size = ValueOr(config, "vocab_size", std::int64_t{0});
    if (!type.empty() || config.contains("architecture"))
      spec.input_kind = type == "vit" || type == "resnet" || type.empty()
                            ? InputKind::kImage
                            : InputKind::kTokens;
    if (spec.input_kind == InputKind::kImage) {
      const std::int64_t side = ValueOr(config, "image_size", 224);
      spec.input_shape = {ValueOr(config, "num_channels", 3), side, side};
    }
    published.has_tokenizer = std::ranges::any_of(
        std::array{"tokenizer.json", "tokenizer_config.json", "vocab.txt",
                   "vocab.json"},
        [&](const char* name) {
          return std::filesystem::exists(folder / name);
        });
    published.is_encoder = absl::StrContains(type, "bert");
    published.has_encoder_and_decoder = type == "t5" || type == "mt5";
    published.has_token_types =
        type == "bert" && ValueOr(config, "type_vocab_size", 2) > 1;
    const std::int64_t positions =
        ValueOr(config, "max_position_embeddings",
                ValueOr(config, "n_positions", std::int64_t{0}));
    // RoBERTa's first positions are for padding.
    if (positions > 0)
      published.context =
          positions - (type.ends_with("roberta")
                           ? ValueOr(config, "pad_token_id", 1) + 1
                           : 0);
    DescribeHead(config, published);
  });
  return published;
}

void TakePublishedTargets(const PublishedFolder& published, DataSpec& spec) {
  const DataSpec& head = published.spec;
  if (!published.has_head || !IsSameKind(head, spec)) return;
  if (!spec.target_names.empty()) {
    spec.target_means = head.target_means;
    spec.target_deviations = head.target_deviations;
  }
  const auto is_known = [&](const std::string& name) {
    return std::ranges::any_of(head.class_names, [&](const std::string& known) {
      return absl::EqualsIgnoreCase(known, name);
    });
  };
  // Numbers alone do not show that the classes are the same.
  if (spec.class_names.empty() ||
      !std::ranges::all_of(spec.class_names, is_known) ||
      std::ranges::all_of(spec.class_names, IsOnlyANumber))
    return;
  spec.class_names = head.class_names;
  spec.num_classes = head.num_classes;
}

bool HeadFits(const PublishedFolder& published, const DataSpec& spec) {
  const DataSpec& head = published.spec;
  return IsSameKind(head, spec) &&
         (head.class_names == spec.class_names ||
          std::ranges::all_of(spec.class_names, IsOnlyANumber) ||
          std::ranges::all_of(head.class_names, IsOnlyANumber));
}

std::optional<ImagePreprocessing> ReadImagePreprocessing(const Path& folder) {
  const Json model = OrThrow(ReadJsonObject(folder / "config.json"));
  const Json processor =
      OrThrow(ReadJsonObject(folder / "preprocessor_config.json"));
  std::optional<ImagePreprocessing> images;
  InContext((folder /
             (processor.empty() ? "config.json" : "preprocessor_config.json"))
                .string(),
            [&] {
              if (model.contains("architecture")) {
                images = FromTimm(ValueOr(model, "pretrained_cfg", model));
              } else if (!processor.empty()) {
                images = FromTransformers(
                    processor,
                    ValueOr<std::string>(model, "model_type", "") == "resnet");
              }
            });
  return images;
}

}  // namespace sconce::internal
