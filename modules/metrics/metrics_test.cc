#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/metrics/metric_set.h"
#include "sconce/modules/testing/metrics.pb.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

MetricSet SetOf(const std::vector<std::string>& texts,
                const DataSpec& spec = {}) {
  google::protobuf::RepeatedPtrField<MetricConfig> configs;
  for (const std::string& text : texts) {
    *configs.Add() = OrThrow(ParseConfig<MetricConfig>(text));
  }
  return {configs, spec, /*on_host=*/true};
}

EvaluatedBatch Classified(const at::Tensor& logits, const at::Tensor& target) {
  return {.batch = {{"target", target}}, .outputs = {{"logits", logits}}};
}

EvaluatedBatch Regressed(const at::Tensor& prediction,
                         const at::Tensor& target) {
  return {.batch = {{"target", target}},
          .outputs = {{"prediction", prediction}}};
}

EvaluatedBatch WithLoss(double value, double weight) {
  return {.loss = {.value = at::scalar_tensor(value),
                   .weight = at::scalar_tensor(weight)}};
}

at::Tensor Measure(const std::string& text, const EvaluatedBatch& all) {
  MetricSet set = SetOf({text});
  set.Add(all);
  return set.Take().begin()->second;
}

double Number(const std::string& text, const EvaluatedBatch& all) {
  return Measure(text, all).item<double>();
}

std::vector<EvaluatedBatch> Split(const EvaluatedBatch& all,
                                  std::int64_t size) {
  std::vector<EvaluatedBatch> parts;
  for (std::int64_t i = 0; i < all.batch.at("target").size(0); i += size) {
    const auto cut = [&](const std::string&, const at::Tensor& tensor) {
      return tensor.slice(0, i, i + size);
    };
    parts.push_back(all);
    parts.back().batch.Transform(cut);
    parts.back().outputs.Transform(cut);
  }
  return parts;
}

void ExpectIndependentOfBatching(const std::string& text,
                                 const EvaluatedBatch& all) {
  SCOPED_TRACE(text);
  const at::Tensor expected = Measure(text, all);
  const auto metric = OrThrow(Registry<Metric>::Global().Create(
      OrThrow(ParseConfig<MetricConfig>(text))));
  MetricSet set = SetOf({text});
  for (const std::int64_t size : {1, 7}) {
    std::vector<TensorDict> states;
    for (const EvaluatedBatch& part : Split(all, size)) {
      set.Add(part);
      states.push_back(metric->Observe(part));
    }
    EXPECT_TRUE(set.Take().begin()->second.allclose(expected, 1e-13, 0));
    std::ranges::reverse(states);
    const std::vector<TensorDict> ranks = {
        metric->Merge(std::span(states).subspan(3)),
        metric->Merge(std::span(states).first(3))};
    const TensorDict results = metric->Compute(metric->Merge(ranks));
    EXPECT_TRUE(results.begin()->second.allclose(expected, 1e-13, 0));
  }
}

TEST(MetricsTest, CountsDecisions) {
  // Class 2 is never predicted, class 3 never occurs, and the last is ignored.
  const EvaluatedBatch all = Classified(
      at::one_hot(torch::tensor({0, 0, 1, 1, 0, 1, 3}), 4).to(at::kFloat),
      torch::tensor({0, 0, 0, 1, 2, 2, -100}));
  EXPECT_DOUBLE_EQ(Number("accuracy {}", all), 0.5);
  EXPECT_DOUBLE_EQ(Number("precision {}", all), (2. / 3 + 1. / 3) / 3);
  EXPECT_DOUBLE_EQ(Number("recall {}", all), (2. / 3 + 1) / 3);
  EXPECT_DOUBLE_EQ(Number("f1 {}", all), (2. / 3 + 0.5) / 3);
  EXPECT_DOUBLE_EQ(Number("f1 { average: MICRO }", all), 0.5);
  EXPECT_DOUBLE_EQ(Number("f1 { average: WEIGHTED }", all), 2.5 / 6);
  // Among the tied zeros, class 3 comes first and class 2 second.
  EXPECT_DOUBLE_EQ(Number("top_k { k: 2 }", all), 0.5);
  EXPECT_DOUBLE_EQ(Number("top_k { k: 3 }", all), 5. / 6);
  EXPECT_TRUE(
      Measure("confusion_matrix {}", all)
          .equal(torch::tensor(
              {{2, 1, 0, 0}, {0, 1, 0, 0}, {1, 1, 0, 0}, {0, 0, 0, 0}})));
}

TEST(MetricsTest, MeasuresPixelsWithTheirClassesFirst) {
  const at::Tensor chosen = torch::tensor({0, 0, 1, 1, 0, 1}).view({1, 2, 3});
  MetricSet set = SetOf({}, {.num_classes = 3, .target_shape = {2, 3}});
  set.Add(Classified(at::one_hot(chosen, 3).movedim(-1, 1).to(at::kFloat),
                     torch::tensor({0, 0, 0, 1, 2, 2}).view({1, 2, 3})));
  EXPECT_DOUBLE_EQ(set.Take().at("iou").item<double>(), (0.5 + 1. / 3) / 3);
}

// The numbers are scikit-learn's.
TEST(MetricsTest, MeasuresSeveralLabels) {
  const DataSpec spec = {.num_classes = 3, .multi_label = true};
  const EvaluatedBatch all = Classified(
      torch::tensor(
          {{2., -1., .5}, {.1, .2, .3}, {-1.5, 3., 0.}, {1., 1., -2.}}),
      torch::tensor({{1, 0, 1}, {1, 1, 0}, {0, 1, 0}, {0, 1, 1}}));
  const std::pair<const char*, double> cases[] = {
      {"accuracy {}", 0.5},
      {"f1 {}", 23. / 30},
      {"f1 { average: MICRO }", 0.8},
      {"precision {}", 13. / 18},
      {"recall {}", 5. / 6},
      {"iou {}", 2. / 3},
      {"auroc {}", 0.75},
      {"auroc { average: MICRO }", 0.7}};
  for (const auto& [text, expected] : cases) {
    MetricSet set = SetOf({text}, spec);
    for (const EvaluatedBatch& part : Split(all, 3)) set.Add(part);
    EXPECT_NEAR(set.Take().begin()->second.item<double>(), expected, 1e-12)
        << text;
  }
  EXPECT_THAT([&] { SetOf({"confusion_matrix {}"}, spec); },
              ::testing::ThrowsMessage<StatusError>(HasSubstr("multi-label")));
}

TEST(MetricsTest, PrefersTheTargetIn64BitsAndThePlainCrossEntropy) {
  const at::Tensor exact = at::tensor({1.7e9 + 3, 1.7e9 - 3}, at::kDouble);
  EvaluatedBatch offset =
      Regressed(at::full({2}, 1.7e9, at::kDouble), exact.to(at::kFloat));
  offset.batch.Set("target_float64", exact);
  EXPECT_EQ(Number("rmse {}", offset), 3);

  EvaluatedBatch smoothed = WithLoss(5, 2);
  smoothed.loss.cross_entropy = at::scalar_tensor(1);
  EXPECT_DOUBLE_EQ(Number("perplexity {}", smoothed), std::exp(1));
}

TEST(MetricsTest, MeasuresTwoClassesFromOneLogit) {
  const EvaluatedBatch all =
      Classified(torch::tensor({-1., 50., 50., 60., 2.}).unsqueeze(1),
                 torch::tensor({0, 0, 1, 1, 1}));
  EXPECT_DOUBLE_EQ(Number("auroc {}", all), 4.5 / 6);
  EXPECT_DOUBLE_EQ(Number("precision { average: BINARY }", all), 0.75);
  EXPECT_DOUBLE_EQ(Number("recall { average: BINARY }", all), 1);
}

TEST(MetricsTest, GivesNanWhereThereIsNoAnswer) {
  const EvaluatedBatch ignored =
      Classified(at::ones({2, 2}), torch::tensor({-1, -100}));
  for (const char* text :
       {"accuracy {}", "f1 {}", "f1 { average: BINARY }", "auroc {}"}) {
    EXPECT_TRUE(std::isnan(Number(text, ignored))) << text;
  }
  const EvaluatedBatch diverged =
      Classified(at::full({2, 3}, NAN), torch::tensor({0, 1}));
  EXPECT_TRUE(std::isnan(Number("auroc {}", diverged)));
  EXPECT_EQ(Number("top_k { k: 2 }", diverged), 0);
  EXPECT_TRUE(std::isnan(Number("r2 {}", Regressed(at::ones(1), at::ones(1)))));
}

TEST(MetricsTest, MeasuresErrorsWhateverTheOffset) {
  const at::Tensor target = at::arange(4, at::kDouble) + 1e12;
  const EvaluatedBatch all =
      Regressed(target + torch::tensor({1., -1., 0., 0.}), target);
  EXPECT_DOUBLE_EQ(Number("mae {}", all), 0.5);
  EXPECT_DOUBLE_EQ(Number("rmse {}", all), std::sqrt(0.5));
  EXPECT_DOUBLE_EQ(Number("r2 {}", all), 0.6);
  const at::Tensor constant = at::full({7, 1}, 0.1, at::kDouble);
  EXPECT_EQ(Number("r2 {}", Regressed(constant, constant)), 1);
  EXPECT_EQ(Number("r2 {}", Regressed(constant + 1, constant)), 0);
}

TEST(MetricsTest, PerplexityWeighsBatchesByTheirTokens) {
  MetricSet set = SetOf({}, {.vocabulary_size = 9});
  set.Add(WithLoss(1, 3));
  set.Add(WithLoss(NAN, 0));
  set.Add(WithLoss(5, 1));
  EXPECT_DOUBLE_EQ(set.Take().at("perplexity").item<double>(), std::exp(2));
  EXPECT_TRUE(set.Take().empty());
}

TEST(MetricsTest, DoNotDependOnBatchesOrOnTheOrderOfMerging) {
  at::manual_seed(0);
  const EvaluatedBatch tokens =
      Classified(at::randn({30, 3, 6}).round().to(at::kBFloat16),
                 at::randint(-1, 6, {30, 3}, at::kLong));
  for (const char* text :
       {"accuracy {}", "top_k {}", "precision {}", "recall {}", "f1 {}",
        "auroc {}", "auroc { average: MICRO }", "confusion_matrix {}"}) {
    ExpectIndependentOfBatching(text, tokens);
  }
  const at::Tensor target = at::randn({30, 2}, at::kDouble) + 1e9;
  const EvaluatedBatch values =
      Regressed(target + at::randn({30, 2}) / 2, target);
  for (const char* text : {"rmse {}", "mae {}", "r2 {}"}) {
    ExpectIndependentOfBatching(text, values);
  }
}

TEST(MetricSetTest, AddsTheUsualMetricsWhereTheyFit) {
  const auto names = [](MetricSet set, const EvaluatedBatch& batch) {
    set.Add(batch);
    return set.Take().names();
  };
  const EvaluatedBatch classes =
      Classified(at::eye(3), at::arange(3, at::kLong));
  const EvaluatedBatch values = Regressed(at::eye(3), at::eye(3));
  EXPECT_THAT(names(SetOf({"top_k {}"}, {.num_classes = 3}), classes),
              ElementsAre("top_2", "confusion_matrix"));
  EXPECT_THAT(names(SetOf({}, {.num_classes = 101}), classes), IsEmpty());
  EXPECT_THAT(names(SetOf({}, {.num_classes = 3}), values), IsEmpty());
  EXPECT_THAT(
      names(SetOf({"r2 {}"}, {.target_names = {"a", "b", "c"}}), values),
      ElementsAre("r2", "rmse", "mae"));
}

TEST(MetricSetTest, SaysWhichMetricDoesNotFit) {
  const auto run = [](const std::string& text, const DataSpec& spec,
                      const at::Tensor& target = at::arange(3, at::kLong)) {
    return CatchAsStatus([&] {
      MetricSet set = SetOf({"f1 { name: 'recall' }", text}, spec);
      set.Add(Classified(at::eye(3), target));
      set.Take();
    });
  };
  const auto second = [](const char* cause) {
    return FailsWith(AllOf(StartsWith("metrics[1]"), HasSubstr(cause)));
  };
  EXPECT_THAT(run("rmse {}", {.num_classes = 3}), second("needs quantities"));
  EXPECT_THAT(run("rmse {}", {}), second("needs \"prediction\""));
  EXPECT_THAT(run("top_k { k: 4 }", {}), second("only 3 classes"));
  EXPECT_THAT(run("f1 { average: BINARY }", {}), second("two classes"));
  EXPECT_THAT(run("recall {}", {}), second("gives \"recall\""));
  EXPECT_THAT(run("", {}), second("sconce.auroc"));
  EXPECT_THAT(run("f1 {}", {.target_names = {"price"}}),
              FailsWith(StartsWith("metrics[0] (sconce.f1): needs classes")));
  EXPECT_THAT(run("f1 {}", {}, at::arange(2, at::kLong)),
              FailsWith(HasSubstr("[3, 3] and [2]")));
  EXPECT_THAT(run("f1 {}", {}, torch::tensor({0, 1, 3})),
              FailsWith(HasSubstr("a target is 3")));
}

// Reports how many values its merges wrote, and how many states the last got.
class Probe : public Metric {
 public:
  using Config = ProbeMetricConfig;

  explicit Probe(const Config& config) : is_list_(config.is_list()) {}

  TensorDict Observe(const EvaluatedBatch&) const override {
    return {{"values", at::ones(1)}};
  }

  TensorDict Merge(std::span<const TensorDict> states) const override {
    std::int64_t size = 0;
    for (const TensorDict& state : states) size += state.at("values").numel();
    written_ += size;
    last_count_ = std::ssize(states);
    return {{"values", at::ones(is_list_ ? size : 1)}};
  }

  TensorDict Compute(const TensorDict&) const override {
    return {{"written", at::scalar_tensor(written_)},
            {"kept", at::scalar_tensor(last_count_)}};
  }

 private:
  bool is_list_;
  mutable std::int64_t written_ = 0;
  mutable std::int64_t last_count_ = 0;
};
SCONCE_REGISTER(Metric, Probe);

TEST(MetricSetTest, KeepsOneSumAndCopiesListsFewTimes) {
  constexpr int kBatches = 2000;
  MetricSet sums = SetOf({"probe_metric {}"});
  MetricSet lists = SetOf({"probe_metric { is_list: true }"});
  for (int i = 0; i < kBatches; ++i) {
    sums.Add({});
    lists.Add({});
  }
  EXPECT_EQ(sums.Take().at("kept").item<int>(), 1);
  EXPECT_LT(lists.Take().at("written").item<int>(), 20 * kBatches);
}

}  // namespace
}  // namespace sconce::internal
