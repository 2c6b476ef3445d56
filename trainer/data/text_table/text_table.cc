// Registers [sconce.text_table].

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "sconce/base/context.h"
#include "sconce/base/logging.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/raw_inputs.h"
#include "sconce/trainer/data/text/prompts.h"
#include "sconce/trainer/data/text_table/reader.h"
#include "sconce/trainer/data/text_table/samples.h"

namespace sconce::internal::text_table {
namespace {

// Fills in what the tokenizer and the columns say of the inputs.
void DescribeInputs(const TextTableConfig& config, const Encoder& encoder,
                    const PublishedFolder& published, DataSpec& spec) {
  const TokenizerSettings& settings = encoder.tokenizer().settings();
  spec.input_shape = {encoder.max_length()};
  spec.input_kind = InputKind::kTokens;
  spec.vocabulary_size = settings.size;
  spec.extra_inputs = {"attention_mask"};
  if (!config.text_pair().empty() && published.has_token_types &&
      std::ranges::any_of(settings.pair,
                          [](const auto& piece) { return piece.type != 0; }))
    spec.extra_inputs.emplace_back("token_type_ids");
}

DataSpec NewSpec(const TextTableConfig& config, const SplitPlan& plan,
                 const Encoder& encoder, const TrainingRows& rows) {
  const PublishedFolder published = plan.published.empty()
                                        ? PublishedFolder()
                                        : DescribePublished(plan.published);
  const Task task = TaskOf(config);
  TORCH_CHECK(task != Task::kChat || !published.is_encoder,
              "the model is an encoder, and writes no answers");
  DataSpec spec = task == Task::kLabels
                      ? DescribeLabels(config, rows.labels, rows.has_words)
                      : DataSpec();
  if (rows.has_words || (task == Task::kChat && encoder.has_decoder()))
    spec.target_shape = {encoder.max_length()};
  DescribeInputs(config, encoder, published, spec);
  if (plan.extends_fitted()) InheritTargets(plan.fitted->spec, spec);
  TakePublishedTargets(published, spec);
  TORCH_CHECK(spec.num_classes != 1, "every target is \"", spec.class_names[0],
              "\", but training needs two classes or more");
  return spec;
}

void ReadLabels(const DataSpec& spec, TrainingRows& rows) {
  TORCH_CHECK(
      rows.labels.empty() != spec.has_labelled_tokens() &&
          (rows.labels.empty() || rows.has_words != spec.target_shape.empty()),
      "its targets are of another kind than the model was trained with");
  if (rows.labels.empty()) return;
  const LabelReader reader(spec);
  auto label = rows.labels.begin();
  for (Sample& sample : rows.samples) {
    if (rows.has_words) {
      sample.targets.assign(sample.ids.size(), kIgnored);
      for (const auto& [position, word] : std::exchange(sample.words, {})) {
        const double number = reader.Read(*label++);
        if (position >= 0)
          sample.targets[position] = static_cast<std::int32_t>(number);
      }
    } else {
      sample.label = reader.Read(*label++);
      if (spec.num_classes > 0)
        rows.identities.classes.push_back(
            static_cast<std::uint64_t>(sample.label));
    }
  }
}

void FitScaling(const TrainingRows& rows, const at::Tensor& training,
                DataSpec& spec) {
  if (spec.target_names.empty() || !spec.target_means.empty()) return;
  std::vector<double> labels(rows.samples.size());
  std::ranges::transform(rows.samples, labels.begin(), &Sample::label);
  const at::Tensor values =
      at::tensor(labels, at::kDouble).index_select(0, training);
  spec.target_means = {values.mean().item<double>()};
  spec.target_deviations = {values.std(/*unbiased=*/false).item<double>()};
}

class TextTableData : public DataModule {
 public:
  using Config = TextTableConfig;
  using DataModule::DataModule;

  static std::shared_ptr<DataModule> Create(const Config& config,
                                            const SplitPlan& plan) {
    OrThrow(CheckNoPrompt(config.prompt()));
    TORCH_CHECK(!config.path().empty(), "path: must be set");
    const Task task = TaskOf(config);
    TORCH_CHECK(task != Task::kLabels || !config.target().empty(),
                "target: must name the column to predict");
    TORCH_CHECK(task != Task::kChat || !config.messages().empty() ||
                    (!config.user().empty() && !config.assistant().empty()),
                "name the columns: text and target, text alone, user and "
                "assistant, or messages");
    TORCH_CHECK(task == Task::kLabels || config.task() == Config::INFER,
                "task: is for data with a target");
    const auto encoder =
        std::make_shared<Encoder>(config, plan.fitted.get(), plan.published);
    const std::array paths = {config.path(), config.val_path(),
                              config.test_path()};
    std::array<TrainingRows, 3> rows;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (!paths[i].empty())
        rows[i] = ReadTrainingRows(config, paths[i],
                                   i == 0 ? plan.by.group : "", *encoder);
    }
    DataSpec spec = plan.fitted != nullptr && !plan.extends_fitted()
                        ? plan.fitted->spec
                        : NewSpec(config, plan, *encoder, rows[0]);
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (!paths[i].empty())
        InContext(paths[i], [&] { ReadLabels(spec, rows[i]); });
    }
    const DrawnSplits drawn = OrThrow(
        DrawSplits(plan, std::ssize(rows[0].samples), rows[0].identities,
                   {.val = !paths[1].empty(), .test = !paths[2].empty()}));
    FitScaling(rows[0], drawn.train, spec);
    const auto samples = [&](std::size_t i) {
      return std::make_shared<Samples>(std::move(rows[i].samples), spec,
                                       encoder, Samples::Use::kTraining);
    };
    const auto own = [&](std::size_t i) {
      return paths[i].empty()
                 ? nullptr
                 : SubsetOf(samples(i), rows[i].identities.content);
    };
    const auto data = std::make_shared<TextTableData>(
        spec,
        TakeSplits(drawn, {.train = samples(0), .val = own(1), .test = own(2)},
                   rows[0].identities.content));
    data->encoder_ = encoder;
    return data;
  }

  TensorFile Preprocessing() const override { return encoder_->Stored(); }

 private:
  std::shared_ptr<const Encoder> encoder_;
};
SCONCE_REGISTER(DataModule, TextTableData);

struct TextTableInputs {
  using Config = TextTableConfig;

  static std::shared_ptr<NewInputs> Create(const Config& config,
                                           const FittedData& fitted) {
    const auto encoder =
        std::make_shared<Encoder>(config, &fitted, fitted.published);
    DataSpec spec = fitted.spec;
    if (!fitted.published.empty())
      DescribeInputs(config, *encoder, DescribePublished(fitted.published),
                     spec);
    Task task = TaskOf(config);
    TORCH_CHECK(spec.has_labelled_tokens() || config.text_pair().empty(),
                "text_pair: is for a model that classifies");
    if (spec.has_labelled_tokens()) {
      task = Task::kLabels;
    } else if (task == Task::kLabels ||
               (config.user().empty() && config.messages().empty() &&
                encoder->tokenizer().settings().chat_template.empty())) {
      task = Task::kDocuments;
    }
    return std::make_shared<Samples>(
        ReadInputs(config, task, spec, *encoder), spec, encoder,
        task == Task::kChat ? Samples::Use::kAnswering
                            : Samples::Use::kPrediction);
  }
};
SCONCE_REGISTER(NewInputs, TextTableInputs);

struct RawTokens {
  using Config = TextTableConfig;

  static std::shared_ptr<RawInputs> Create(const Config& config,
                                           const FittedData& fitted) {
    const Encoder encoder(config, &fitted, fitted.published);
    const auto raw = std::make_shared<RawInputs>(RawInputs{
        .spec = fitted.spec, .metadata = encoder.tokenizer().Files()});
    if (!fitted.published.empty())
      DescribeInputs(config, encoder, DescribePublished(fitted.published),
                     raw->spec);
    raw->spec.input_shape = {encoder.max_length()};
    return raw;
  }
};
SCONCE_REGISTER(RawInputs, RawTokens);

}  // namespace
}  // namespace sconce::internal::text_table
