#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/torch.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/zip_reader.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/exported/network.h"
#include "sconce/modules/exported/python_operators.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/tree/frozen_batch_norms.h"
#include "sconce/modules/weights.h"

namespace sconce::internal::exported {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Fixture(std::string_view name) {
  return absl::StrCat("modules/exported/testdata/", name, ".pt2");
}

DataSpec Digits() { return {.input_shape = {1, 8, 8}, .num_classes = 10}; }

TensorDict DigitsBatch(int size) {
  return {{"input", at::randn({size, 1, 8, 8})}, {"target", at::arange(size)}};
}

absl::StatusOr<std::shared_ptr<Model>> Build(const std::string& path,
                                             const std::string& more = "",
                                             const DataSpec& data = Digits()) {
  return BuildModule<Model>(
      OrThrow(ParseConfig<ModelConfig>(
          absl::StrCat("[sconce.exported] { path: '", path, "' ", more, " }"))),
      data);
}

std::string EvalPath(std::string_view name) {
  return absl::StrCat("eval_path: '", Fixture(name), "'");
}

// Returns the path of a copy of a fixture, with replacements in its JSON.
std::string Edited(std::string_view name,
                   const std::map<std::string, std::string>& replacements) {
  const MemoryFile original(ReadTestFile(Fixture(name)));
  const auto reader = OrThrow(ZipReader::Open(original));
  MemoryFile copy;
  ZipWriter writer(copy);
  for (const ZipReader::Entry& entry : reader->entries()) {
    const std::string bytes = OrThrow(reader->ReadAll(entry));
    OrThrow(
        writer.Add(entry.name, entry.name.ends_with(".json")
                                   ? absl::StrReplaceAll(bytes, replacements)
                                   : bytes));
  }
  OrThrow(writer.Finish());
  const std::filesystem::path path = NewTestFolder() / "edited.pt2";
  WriteTestFile(path, copy.bytes());
  return path;
}

struct Bare : Network {
  explicit Bare(std::string_view name)
      : Network(ReadProgram(Fixture(name)), std::nullopt) {}
  TensorDict forward(const TensorDict& batch) override { return Run(batch); }
  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    return {.value = outputs.at("loss")};
  }
};

void ExpectClose(const TensorDict& expected, const TensorDict& actual) {
  ASSERT_FALSE(expected.empty());
  for (const auto& [name, tensor] : expected) {
    ASSERT_EQ(actual.at(name).scalar_type(), tensor.scalar_type()) << name;
    EXPECT_TRUE(at::allclose(actual.at(name), tensor, 1e-5, 1e-5)) << name;
  }
}

TEST(ExportedTest, MatchesPyTorchInBothModesAtAnotherBatchSize) {
  const TensorDict expected =
      OrThrow(ReadWeights("modules/exported/testdata/features_results.pt"))
          .tensors;
  for (const char* const name : {"features", "features_2_11"}) {
    SCOPED_TRACE(name);
    Bare model(name);
    const at::Tensor x = expected.at("x").clone();
    torch::manual_seed(0);
    const TensorDict outputs =
        model.Run({{"x", x}, {"more.sign", expected.at("sign")}});
    EXPECT_THAT(outputs.names(),
                ElementsAre("pair.0", "pair.2", "loss", "low"));
    ExpectClose(expected.Under("train/"), outputs);
    EXPECT_TRUE(x.equal(expected.at("x")))
        << "the graph's relu_ must not reach the data";
    outputs.at("loss").backward();
    TensorDict gradients = FindParameters(model);
    EXPECT_TRUE(
        gradients.at("tied.weight").is_same(gradients.at("body.0.weight")));
    EXPECT_FALSE(gradients.at("fixed").requires_grad());
    gradients.Transform([](const std::string&, const at::Tensor& parameter) {
      return parameter.grad();
    });
    ExpectClose(expected.Under("gradients/"), gradients);

    model.eval();
    ExpectClose(expected.Under("eval/"),
                model.Run({{"x", x}, {"more.sign", -expected.at("sign")}}));
    EXPECT_EQ(StateDict(model).size(), expected.Under("state/").size());
    ExpectClose(expected.Under("state/"), StateDict(model));
  }
}

TEST(ExportedTest, BatchNormRefusesOneValueForEachChannel) {
  Bare model("features");
  const TensorDict one = {{"x", at::ones({1, 4})}, {"more.sign", at::ones(1)}};
  EXPECT_THAT(CatchAsStatus([&] { model.Run(one); }),
              FailsWith(HasSubstr("more than 1 value per channel")));
  model.eval();
  EXPECT_EQ(model.Run(one).at("pair.0").size(0), 1);
}

TEST(ExportedTest, ConstantsAndCastsFollowTheRunsPrecision) {
  Bare model("features");
  model.Init(at::kCPU, at::kDouble);
  const TensorDict outputs = model.Run(
      {{"x", at::randn({2, 4}, at::kDouble)}, {"more.sign", at::ones(2)}});
  EXPECT_EQ(outputs.at("pair.0").scalar_type(), at::kDouble);
}

TEST(ExportedTest, AFunctionalGraphUpdatesItsBuffersAsTheOtherDoes) {
  const auto plain = OrThrow(Build(Fixture("digits")));
  const auto functional =
      OrThrow(Build(Fixture("functional"), EvalPath("functional.eval")));
  const TensorDict batch = DigitsBatch(5);
  for (const auto& model : {plain, functional}) {
    model->ComputeLoss(batch, model->forward(batch)).value.backward();
    model->eval();
  }
  EXPECT_EQ(
      StateDict(*functional).at("features.1.num_batches_tracked").item<int>(),
      1);
  ExpectClose(StateDict(*plain), StateDict(*functional));
  ExpectClose(plain->forward(batch), functional->forward(batch));
}

TEST(ExportedTest, RefusesAGraphThatDoesNotSuitItsMode) {
  EXPECT_THAT(Build(Fixture("functional.eval")),
              FailsWith(HasSubstr("path: it was exported in eval mode")));
  EXPECT_OK(Build(Fixture("functional.eval"), EvalPath("functional.eval")));
  EXPECT_THAT(
      Build(Fixture("functional.eval"), EvalPath("digits")),
      FailsWith(HasSubstr("eval_path: it was exported in training mode")));
  EXPECT_THAT(
      Build(Fixture("noisy")),
      FailsWith(HasSubstr("aten.randn_like.default draws random numbers")));
  EXPECT_THAT(Build(Fixture("functional")),
              FailsWith(HasSubstr("the graph changes features.1.")));
  EXPECT_THAT(Build(Fixture("digits"), EvalPath("noisy.eval")),
              FailsWith(HasSubstr("eval_path is of another model")));
}

TEST(ExportedTest, RefusesWhatDoesNotFitTheData) {
  EXPECT_THAT(Build(Fixture("fixed_batch")),
              FailsWith(HasSubstr("the first dimension of input is not free")));
  EXPECT_THAT(Build(Fixture("digits"), "", {.num_classes = 11}),
              FailsWith(HasSubstr("has 10 logits, but the data has 11")));
  EXPECT_THAT(Build(Fixture("digits"), "output: 'scores'"),
              FailsWith(HasSubstr("no \"scores\", only output")));
  EXPECT_THAT(Build(Fixture("digits"), "inputs { key: 'z' value: 'input' }"),
              FailsWith(HasSubstr("no \"z\", only x")));
  EXPECT_THAT(
      Build(Fixture("noisy"), EvalPath("noisy.eval"), {.vocabulary_size = 10}),
      FailsWith(HasSubstr("shifts its labels")));
  const auto model = OrThrow(Build(Fixture("digits")));
  EXPECT_THAT(CatchAsStatus(
                  [&] { model->forward({{"input", at::ones({2, 1, 9, 8})}}); }),
              FailsWith("x was exported with the shape [any, 1, 8, 8], but is "
                        "given [2, 1, 9, 8]"));
}

TEST(ExportedTest, RefusesWhatWouldSilentlyTrainOtherwise) {
  const std::string reversed = Edited(
      "digits", {{R"("torch_fn")",
                  R"*("stack_trace": "  y = Reverse.apply(x)", "torch_fn")*"}});
  EXPECT_THAT(Build(reversed),
              FailsWith(HasSubstr("as in `y = Reverse.apply(x)`")));
  EXPECT_OK(Build(reversed, "ignore_custom_backward: true"));
  EXPECT_THAT(Build(Fixture("transposed")),
              FailsWith(HasSubstr("are different views of one memory")));
  EXPECT_THAT(Build(Fixture("auxiliary")),
              FailsWith(HasSubstr(
                  "the result penalty may be a loss or a part of one")));
  const auto model = OrThrow(Build(Fixture("auxiliary"), "loss_output: ''"));
  const TensorDict batch = DigitsBatch(3);
  const TensorDict outputs = model->forward(batch);
  EXPECT_TRUE(model->ComputeLoss(batch, outputs)
                  .value.allclose(at::cross_entropy_loss(outputs.at("logits"),
                                                         batch.at("target"))));
}

TEST(ExportedTest, ListsAllOperatorsThatItWillNotRun) {
  EXPECT_THAT(
      Build(Edited("digits", {{"aten.relu_.", "aten.from_file."},
                              {"aten.linear.", "acme.linear."}})),
      FailsWith(HasSubstr("acme.linear.default, aten.from_file.default")));
}

TEST(ExportedTest, RefusesDamagedAndForeignFiles) {
  EXPECT_THAT(Build(Edited("digits", {{R"("use_pickle": false)",
                                       R"("use_pickle": true)"}})),
              FailsWith(HasSubstr("only running Python could make it")));
  EXPECT_THAT(
      Build(Edited("digits", {{R"({"as_int": 216})", R"({"as_int": 999})"}})),
      FailsWith(HasSubstr("its record is too short")));
  EXPECT_THAT(Build(Edited("digits", {{R"("major": 8)", R"("major": 9)"}})),
              FailsWith(HasSubstr("schema has version 9")));
  EXPECT_THAT(Build(Edited("digits", {{R"("nodes")", R"("other")"}})),
              FailsWith(AllOf(HasSubstr("edited.pt2"),
                              HasSubstr("its graph is damaged"))));
  EXPECT_THAT(Build("modules/exported/testdata/features_results.pt"),
              FailsWith(HasSubstr("holds no graph")));
}

TEST(ExportedTest, UsesItsOwnLossAndPredictsWithoutTargets) {
  const auto model = OrThrow(Build(Fixture("noisy"), EvalPath("noisy.eval")));
  model->eval();
  const TensorDict batch = DigitsBatch(3);
  const TensorDict outputs = model->forward(batch);
  EXPECT_TRUE(model->ComputeLoss(batch, outputs)
                  .value.allclose(at::cross_entropy_loss(outputs.at("logits"),
                                                         batch.at("target"))));
  EXPECT_TRUE(model->ComputeMetrics(batch, outputs).contains("accuracy"));
  const TensorDict predicted = dynamic_cast<CustomPrediction&>(*model).Predict(
      {{"input", batch.at("input")}});
  ASSERT_THAT(predicted.names(), ElementsAre("logits"));
  EXPECT_TRUE(predicted.at("logits").equal(outputs.at("logits")));
}

TEST(ExportedTest, RegressesInTheTargetsUnits) {
  const auto model = OrThrow(Build(Fixture("regressor"), "",
                                   {.target_names = {"y"},
                                    .target_means = {100},
                                    .target_deviations = {2}}));
  ASSERT_OK(LoadWeights(*model, Fixture("regressor")));
  const TensorDict state = StateDict(*model);
  const at::Tensor x = at::randn({3, 2});
  EXPECT_TRUE(
      model->forward({{"input", x}})
          .at("prediction")
          .allclose(at::linear(x, state.at("0.weight"), state.at("0.bias")) *
                        2 +
                    100));
}

TEST(ExportedTest, TapsReachModulesByTheirPythonPaths) {
  const auto model = OrThrow(Build(Fixture("digits")));
  Monitor monitor(model.get());
  std::vector<std::string> seen;
  const auto note = OrThrow(monitor.AddTap(
      "*", {.on_result = [&](std::string_view name, at::Tensor&) {
        seen.emplace_back(name);
      }}));
  const auto zero = OrThrow(monitor.AddTap(
      "features",
      {.on_result = [](std::string_view, at::Tensor& x) { x = x * 0; }}));
  const at::Tensor logits = model->forward(DigitsBatch(2)).at("logits");
  EXPECT_THAT(seen, ElementsAre("features.0", "features.1", "features.2",
                                "features", "drop", "head"));
  EXPECT_TRUE(logits[1].equal(StateDict(*model).at("head.bias")));
}

TEST(ExportedTest, ABatchNormDoesItsActivationUnlessItIsTapped) {
  const TensorDict batch = DigitsBatch(5);
  const auto run = [&](bool is_fast, const char* tapped) {
    torch::manual_seed(1);
    const auto model = OrThrow(Build(Fixture("digits")));
    std::vector<at::Tensor> all;
    std::string node;
    const TapHandle tap = OrThrow(
        Monitor(model.get())
            .AddTap(tapped, {.on_result = [&](std::string_view, at::Tensor& x) {
                      all.push_back(x.detach().flatten().clone());
                      node = x.grad_fn()->name();
                    }}));
    const FastKernels kernels(is_fast);
    model->ComputeLoss(batch, model->forward(batch)).value.backward();
    for (const at::Tensor& parameter : model->parameters())
      all.push_back(parameter.grad().flatten());
    return std::pair(at::cat(all), node);
  };
  for (const char* const tapped : {"features.1", "features.2"})
    EXPECT_TRUE(
        run(true, tapped).first.allclose(run(false, tapped).first, 1e-4, 1e-5))
        << tapped;
  EXPECT_EQ(run(true, "features.2").second, "sconce::BatchNormBackward");
}

TEST(ExportedTest, AFrozenBatchNormKeepsItsStatistics) {
  const auto model = OrThrow(Build(Fixture("digits")));
  ASSERT_OK(Freeze(*model, "features"));
  const FrozenBatchNorms frozen(*model);
  model->forward(DigitsBatch(4));
  EXPECT_EQ(StateDict(*model)
                .at("features.1.running_mean")
                .count_nonzero()
                .item<int>(),
            0);
  EXPECT_EQ(StateDict(*model).at("features.1.num_batches_tracked").item<int>(),
            0);
}

TEST(ExportedTest, AnArchiveIsAFileOfWeightsToo) {
  const TensorDict weights = OrThrow(ReadWeights(Fixture("features"))).tensors;
  const Bare model("features");
  EXPECT_EQ(weights.size(), StateDict(model).size());
  ExpectClose(weights, StateDict(model));
}

TEST(PythonOperatorsTest, RoundAndOverflowAsDocumented) {
  const auto call = [](const char* name,
                       const std::vector<c10::IValue>& operands) {
    return FindPythonOperator(name)(operands);
  };
  EXPECT_EQ(call("_operator.floordiv", {-7, 2}), c10::IValue(-4));
  EXPECT_EQ(call("_operator.mod", {-7, 2}), c10::IValue(1));
  EXPECT_EQ(call("_operator.truediv", {7, 2}), c10::IValue(3.5));
  EXPECT_EQ(call("_operator.pow", {2, -1}), c10::IValue(0.5));
  EXPECT_EQ(call("math.trunc", {-2.5}), c10::IValue(-2));
  EXPECT_THROW(call("_operator.floordiv", {1, 0}), c10::Error);
  EXPECT_THROW(call("_operator.pow", {2, 63}), c10::Error);
}

}  // namespace
}  // namespace sconce::internal::exported
