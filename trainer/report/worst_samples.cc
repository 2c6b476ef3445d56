#include "sconce/trainer/report/worst_samples.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/modules/device/placement.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/report/html.h"
#include "sconce/trainer/report/images.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kMostSamples = 12;
constexpr std::int64_t kLongestSide = 160;
// Of a sample's labels or quantities.
constexpr std::size_t kMostListed = 6;

// A batch's targets and outputs, and how far each sample's are apart.
struct Comparison {
  at::Tensor target;
  at::Tensor output;
  at::Tensor badness;
};

// Throws for tensors that do not fit.
Comparison Compare(const DataSpec& spec, const EvaluatedBatch& evaluated) {
  const TensorDict& batch = evaluated.batch;
  at::Tensor target =
      batch.at(batch.contains(kFloat64Target) ? kFloat64Target : "target")
          .cpu();
  const std::int64_t samples = target.size(0);
  if (spec.num_classes == 0) {
    target = target.to(at::kDouble).reshape({samples, -1});
    const at::Tensor output = evaluated.outputs.at("prediction")
                                  .to(at::kCPU, at::kDouble)
                                  .reshape_as(target);
    at::Tensor errors = (output - target).abs();
    if (!spec.target_deviations.empty()) {
      const at::Tensor deviations = at::tensor(spec.target_deviations);
      errors /= deviations.masked_fill(deviations == 0, 1);
    }
    return {target, output, errors.mean(1)};
  }
  at::Tensor logits = evaluated.outputs.at("logits").to(at::kCPU, at::kFloat);
  if (spec.multi_label) {
    return {target, logits,
            at::binary_cross_entropy_with_logits(logits, target.to(at::kFloat),
                                                 {}, {}, at::Reduction::None)
                .mean(1)};
  }
  TORCH_CHECK(target.scalar_type() == at::kLong, "the targets are not classes");
  if (logits.dim() == 3) logits = logits.transpose(1, 2);
  const at::Tensor losses =
      at::cross_entropy_loss(logits, target, {}, at::Reduction::None);
  return {target, logits,
          losses.reshape({samples, -1}).sum(1) /
              target.ge(0).reshape({samples, -1}).sum(1).clamp_min(1)};
}

bool IsPicture(const at::Tensor& input) {
  return input.dim() == 3 && input.numel() > 0 &&
         (input.size(0) == 1 || input.size(0) == 3);
}

// Normalised values are stretched back to what a screen shows.
at::Tensor Shown(const at::Tensor& input) {
  const at::Tensor pixels = input.to(at::kFloat).nan_to_num();
  const at::Tensor least = pixels.min().clamp_max(0);
  return (pixels - least) / (pixels.max().clamp_min(1) - least);
}

// Class 0 is black, and a pixel without a class is white.
at::Tensor Coloured(const at::Tensor& classes) {
  const at::Tensor steps = at::tensor({0.23F, 0.61F, 0.87F}).view({3, 1, 1});
  return (steps * classes).frac().masked_fill(classes < 0, 1);
}

std::string NameOfClass(const DataSpec& spec, std::int64_t index) {
  return index >= 0 && index < std::ssize(spec.class_names)
             ? spec.class_names[index]
             : absl::StrCat(index);
}

std::string Listed(std::vector<std::string> items) {
  if (items.empty()) return "none";
  if (items.size() > kMostListed) {
    items.resize(kMostListed);
    items.emplace_back("…");
  }
  return absl::StrJoin(items, ", ");
}

std::string LabelsIn(const DataSpec& spec, const at::Tensor& applies) {
  std::vector<std::string> names;
  for (const at::Tensor& index :
       applies.nonzero().slice(0, 0, kMostListed + 1).unbind())
    names.push_back(NameOfClass(spec, index.item<std::int64_t>()));
  return Listed(names);
}

// With the digits that tell values of that deviation apart.
std::string QuantitiesIn(const DataSpec& spec, const at::Tensor& values) {
  std::vector<std::string> items;
  for (std::size_t i = 0;
       i < std::min<std::size_t>(values.numel(), kMostListed + 1); ++i) {
    const double value = values[i].item<double>();
    const double deviation =
        i < spec.target_deviations.size() ? spec.target_deviations[i] : 1;
    const double more = std::ceil(std::log10(std::abs(value) / deviation));
    const int digits =
        3 + (std::isfinite(more) ? static_cast<int>(std::clamp(more, 1.0, 13.0))
                                 : 1);
    items.push_back(absl::StrFormat("%.*g", digits, value));
  }
  return Listed(items);
}

std::string Percent(double share) {
  return absl::StrFormat("%.0f%%", 100 * share);
}

// Returns the words for the target and for the prediction.
std::array<std::string, 2> Describe(const DataSpec& spec,
                                    const at::Tensor& target,
                                    const at::Tensor& output) {
  if (spec.num_classes == 0)
    return {QuantitiesIn(spec, target), QuantitiesIn(spec, output)};
  if (spec.multi_label)
    return {LabelsIn(spec, target > 0.5), LabelsIn(spec, output > 0)};
  const at::Tensor chosen = output.argmax(0);
  if (target.dim() > 0) {
    const auto counted = target.ge(0).sum().item<std::int64_t>();
    const auto right = chosen.eq(target).sum().item<std::int64_t>();
    return {absl::StrCat(FormatCount(counted),
                         target.dim() == 1 ? " tokens" : " pixels"),
            absl::StrCat(FormatCount(counted - right), " wrong")};
  }
  const at::Tensor probabilities = output.softmax(0);
  const auto with_probability = [&](const at::Tensor& which) {
    const auto index = which.item<std::int64_t>();
    return absl::StrCat(NameOfClass(spec, index), " (",
                        Percent(probabilities[index].item<double>()), ")");
  };
  return {with_probability(target), with_probability(chosen)};
}

}  // namespace

void WorstSamples::Add(const EvaluatedBatch& evaluated, std::int64_t first) {
  if (!CanRank(spec_)) return;
  Comparison all;
  if (!CatchAsStatus([&] { all = Compare(spec_, evaluated); }).ok()) return;
  const at::Tensor* const inputs = evaluated.batch.Find("input");
  const bool has_pictures = inputs != nullptr && inputs->dim() == 4 &&
                            inputs->size(0) == all.badness.size(0) &&
                            inputs->size(0) > 0 && IsPicture((*inputs)[0]);
  const at::Tensor badness = all.badness.to(at::kDouble)
                                 .nan_to_num(std::numeric_limits<double>::max())
                                 .contiguous();
  seen_ += badness.numel();
  for (std::int64_t i = 0; i < badness.numel(); ++i) {
    const double value = badness.const_data_ptr<double>()[i];
    if (value <= (worst_.size() == kMostSamples ? worst_.back().badness : 0))
      continue;
    const auto place = std::ranges::find_if(
        worst_, [&](const Sample& other) { return other.badness < value; });
    // Copies, since a model may fill the same memory for its next batch.
    worst_.insert(place, {.badness = value,
                          .index = first + i,
                          .input = has_pictures ? (*inputs)[i].cpu().clone()
                                                : at::Tensor(),
                          .target = all.target[i].clone(),
                          .output = all.output[i].clone()});
    if (worst_.size() > kMostSamples) worst_.pop_back();
  }
}

std::string WorstSamples::Section(std::string_view split,
                                  const Dataset& dataset) const {
  if (worst_.empty()) return "";
  const auto* const named = dynamic_cast<const NamedSamples*>(&dataset);
  const bool has_pictures = std::ranges::all_of(
      worst_, [](const Sample& one) { return one.input.defined(); });
  const bool has_masks =
      spec_.num_classes > 0 && worst_.front().target.dim() == 2;
  std::string html;
  bool is_numbered = false;
  for (const Sample& sample : worst_) {
    const std::string name = named != nullptr
                                 ? named->SampleName(sample.index)
                                 : absl::StrCat("sample ", sample.index);
    is_numbered |= name.starts_with("sample ");
    const auto [target, predicted] =
        Describe(spec_, sample.target, sample.output);
    if (!has_pictures) {
      html += Element("tr", TextCell(name) + TextCell(target) +
                                TextCell(predicted) +
                                NumberCell(FormatValue(sample.badness)));
      continue;
    }
    std::string pictures = Picture(Shown(sample.input), "input", kLongestSide);
    if (has_masks) {
      pictures +=
          Picture(Coloured(sample.target), "target", kLongestSide) +
          Picture(Coloured(sample.output.argmax(0)), "predicted", kLongestSide);
    }
    const auto line = [](const char* label, const std::string& text) {
      return Element("p",
                     absl::StrCat(Element("small", label), " ", Escaped(text)));
    };
    html += Element(
        "figure",
        absl::StrCat(Element("div", pictures, R"(class="pictures")"),
                     Element("figcaption", Escaped(name)),
                     line("target", target), line("predicted", predicted)),
        R"(class="card")");
  }
  const char* legend = is_numbered ? ". Samples are numbered from 0." : ".";
  if (has_pictures && has_masks)
    legend = ": the input, its mask and the predicted one.";
  const char* const measure =
      spec_.num_classes > 0 ? "cross-entropy" : "error in standard deviations";
  html = has_pictures
             ? Element(
                   "div", html,
                   has_masks ? R"(class="gallery wide")" : R"(class="gallery")")
             : Table(TextCell("Sample") + TextCell("Target") +
                         TextCell("Predicted") +
                         NumberCell(spec_.num_classes > 0 ? "Cross-entropy"
                                                          : "Error"),
                     html);
  return internal::Section(
      "Worst predictions",
      html + Note(absl::StrCat("The run's result on ", FormatCount(seen_), " ",
                               split, " samples, by ", measure, legend)));
}

}  // namespace sconce::internal
