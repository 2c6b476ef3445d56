#include "sconce/trainer/predict/predictor.h"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/predict/encoding.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/predictions.pb.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using internal::OutputFormat;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using Overrides = std::vector<std::string>;

class EchoModel : public Model, public CustomPrediction {
 public:
  using Config = test::EchoModelConfig;

  explicit EchoModel(Config config) : config_(std::move(config)) {}

  TensorDict forward(const TensorDict& batch) override {
    return {{"echo", batch.at("input") + 0 * unused_}};
  }

  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    return {.value = outputs.at("echo").mean()};
  }

  TensorDict Predict(const TensorDict& batch) override {
    TORCH_CHECK(!is_training() && !at::GradMode::is_enabled());
    if (config_.output() == "tokens")
      return {{"tokens", batch.at("input").flip(1)}};
    if (config_.output() == "noise")
      return {{"noise", at::rand_like(batch.at("input"))}};
    return {{config_.output(), batch.at("input") * config_.gain()}};
  }

 private:
  Config config_;
  at::Tensor unused_ = register_parameter("unused", at::zeros({1}));
};
SCONCE_REGISTER(Model, EchoModel);

class NamedNumbers : public NewInputs {
 public:
  using Config = test::NamedNumbersConfig;

  // Without a mean in `fitted`, it takes the file's own.
  NamedNumbers(const Config& config, const FittedData& fitted) {
    std::ifstream text(config.path());
    TORCH_CHECK(text.is_open(), "the file is missing");
    std::vector<float> numbers;
    for (std::string name; text >> name >> numbers.emplace_back();)
      names_.push_back(name);
    numbers_ = at::tensor(numbers).slice(0, 0, -1).unsqueeze(1);
    const at::Tensor* const mean = fitted.preprocessing.tensors.Find("mean");
    mean_ = mean != nullptr ? *mean : numbers_.mean();
  }

  const at::Tensor& mean() const { return mean_; }
  std::int64_t size() const override { return std::ssize(names_); }
  std::string NameOf(std::int64_t index) const override {
    return names_[index];
  }

  TensorDict Gather(const BatchRequest& request) override {
    const at::Tensor input = numbers_.index_select(0, request.indices) - mean_;
    TORCH_CHECK(input.max().item<float>() < 1000, "a sample is corrupt");
    return {{"input", input}};
  }

 private:
  std::vector<std::string> names_;
  at::Tensor numbers_;
  at::Tensor mean_;
};
SCONCE_REGISTER(NewInputs, NamedNumbers);

class NamedNumbersData : public DataModule {
 public:
  using Config = test::NamedNumbersConfig;

  NamedNumbersData(const Config& config, const SplitPlan& plan)
      : NamedNumbersData(std::make_shared<NamedNumbers>(
            config, plan.fitted ? *plan.fitted : FittedData())) {}

  TensorFile Preprocessing() const override {
    return {.tensors = {{"mean", mean_}}, .metadata = {{"format", "any \xff"}}};
  }

 private:
  explicit NamedNumbersData(const std::shared_ptr<NamedNumbers>& all)
      : DataModule({.input_shape = {1},
                    .target_names = {"=price"},
                    .target_means = {0.1},
                    .target_deviations = {2}},
                   {.train = all, .test = all}),
        mean_(all->mean()) {}

  at::Tensor mean_;
};
SCONCE_REGISTER(DataModule, NamedNumbersData);

// A run whose training data, of mean 10, is gone.
class PredictorTest : public testing::Test {
 public:
  PredictorTest() {
    WriteTestFile(training, "a 8 b 12");
    WriteTestFile(inputs, "first 11.5 @second 7 third 10");
    OrThrow(FitQuietly(ConfigFor(training), {.run_dir = run}));
    fs::remove(training);
  }

  static ExperimentConfig ConfigFor(const fs::path& data) {
    return TestConfig({"model=echo", "data=named_numbers",
                       "data.path=" + data.string(), "trainer.max_epochs=1"});
  }

  std::unique_ptr<Predictor> Load(const Overrides& overrides = {}) const {
    return OrThrow(Predictor::Load(run, {.overrides = overrides}));
  }

  std::string Written(const std::string& name,
                      const Overrides& overrides = {}) const {
    OrThrow(Load(overrides)->PredictToFile(inputs, folder / name));
    return ReadTestFile(folder / name);
  }

  fs::path folder = NewTestFolder();
  fs::path training = folder / "training.csv";
  fs::path inputs = folder / "inputs.csv";
  fs::path run = folder / "run";
};

TEST_F(PredictorTest, ReadsNewInputsAsTheTrainingDataWasRead) {
  const auto rows = OrThrow(Load()->PredictFrom(inputs));
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[1].name, "@second");
  EXPECT_EQ(rows[1].values.at("prediction").item<double>(), -3);
}

TEST_F(PredictorTest, WritesEachFormatAlikeForAnyBatchSize) {
  for (const std::string size : {"data.batch_size=2", "data.batch_size=9"}) {
    EXPECT_EQ(Written("new/out.CSV", {size}),
              "name,'=price\nfirst,1.5\n'@second,-3\nthird,0\n");
    EXPECT_THAT(
        Written("out.jsonl", {size}),
        StartsWith("{\"name\":\"first\",\"prediction\":{\"=price\":1.5}}\n"));
    const std::string npy = Written("out.npy", {size});
    ASSERT_EQ(npy.size(), 128 + 12);
    EXPECT_THAT(
        npy,
        HasSubstr("{'descr': '<f4', 'fortran_order': False, 'shape': (3, 1)}"));
    EXPECT_EQ(npy.substr(127, 5), std::string("\n\0\0\xc0\x3f", 5));
  }
}

TEST_F(PredictorTest, OverridesReachTheModel) {
  EXPECT_THAT(Written("out.csv", {"model.gain=2", "model.output=code"}),
              StartsWith("name,code\nfirst,3\n"));
}

TEST_F(PredictorTest, DrawsFollowTheSeedAndLeaveTheCallersAlone) {
  const at::Tensor before = internal::RandomState();
  const std::string first = Written("out.csv", {"model.output=noise"});
  EXPECT_TRUE(before.equal(internal::RandomState()));
  at::rand({1});
  EXPECT_EQ(Written("out.csv", {"model.output=noise"}), first);
  EXPECT_NE(Written("out.csv", {"model.output=noise", "seed=8"}), first);
}

TEST_F(PredictorTest, AFailureHalfwayLeavesTheFormerFile) {
  const std::string former = Written("out.csv");
  WriteTestFile(inputs, "good 1 bad 5000");
  EXPECT_THAT(
      Load({"data.batch_size=1"})->PredictToFile(inputs, folder / "out.csv"),
      FailsWith(HasSubstr("data: a sample is corrupt")));
  EXPECT_EQ(ReadTestFile(folder / "out.csv"), former);
  EXPECT_FALSE(fs::exists(folder / ".out.csv.sconce-partial"));
}

TEST_F(PredictorTest, ReplacesNeitherDataNorTheRunsFiles) {
  WriteTestFile(training, "back 1");
  fs::create_directory_symlink(folder, folder / "link");
  const auto predictor = Load();
  for (const char* name : {"inputs.csv", "link/inputs.csv", "training.csv"}) {
    EXPECT_THAT(predictor->PredictToFile(inputs, folder / name),
                FailsWith(HasSubstr("would replace data")));
  }
  for (const char* name :
       {"metrics.jsonl", "metrics.csv", "checkpoints/x.csv"}) {
    EXPECT_THAT(predictor->PredictToFile(inputs, folder / "link/run" / name),
                FailsWith(HasSubstr("file of the run")));
  }
  EXPECT_THAT(predictor->PredictToFile(inputs, folder / "out.xlsx"),
              FailsWith(HasSubstr(".jsonl")));
  EXPECT_EQ(Written("run/predictions.csv"), Written("run/predictions.csv"));
}

TEST_F(PredictorTest, TheTestOfOtherDataScalesAsTrainingDid) {
  WriteTestFile(inputs, "a 13 b 15");
  const auto result =
      OrThrow(Engine().Test(ConfigFor(inputs), {.run_dir = run}));
  EXPECT_EQ(result.metrics.at("test/loss"), 4);
  fs::copy(result.source, folder / "copy");
  EXPECT_THAT(Engine().Test(ConfigFor(inputs), {.checkpoint = folder / "copy"}),
              FailsWith(HasSubstr("give --run_dir")));
}

TEST_F(PredictorTest, StoresTheSpecAndThePreprocessingExactly) {
  const auto fitted = internal::ReadFittedData(LocalFileSystem(), run);
  EXPECT_THAT(fitted->spec.input_shape, ElementsAre(1));
  EXPECT_THAT(fitted->spec.target_means, ElementsAre(0.1));
  EXPECT_THAT(fitted->spec.target_deviations, ElementsAre(2));
  EXPECT_EQ(fitted->preprocessing.metadata.at("format"), "any \xff");
}

TEST_F(PredictorTest, NeverGuessesPreprocessingThatIsDamagedOrLost) {
  const fs::path path = run / "preprocessing.safetensors";
  const std::string whole = ReadTestFile(path);
  for (std::size_t i = 0; i < whole.size(); i += 7) {
    std::string damaged = whole;
    damaged[i] ^= 4;
    WriteTestFile(path, damaged);
    EXPECT_THAT(Predictor::Load(run), FailsWith(HasSubstr(path.string()))) << i;
  }
  fs::remove(path);
  EXPECT_THAT(
      Predictor::Load(run, {.overrides = {"data.path=" + inputs.string()}}),
      FailsWith(HasSubstr("needs its training data")));
}

TEST_F(PredictorTest, PromptsOfSeveralLengthsGiveText) {
  WriteTestFile(training, std::string(100, 'a') + std::string(100, 'b') + "=");
  run = folder / "text";
  ASSERT_OK(
      FitQuietly(TestConfig({"model=echo", "model.output=tokens", "data=text",
                             "data.context=4", "data.path=" + training.string(),
                             "trainer.max_steps=1"}),
                 {.run_dir = run}));
  fs::remove(training);
  WriteTestFile(inputs, "ab\naab=\n");
  EXPECT_EQ(Written("out.csv"), "text\nba\n'=baa\n");
  EXPECT_EQ(OrThrow(Load({"data.prompt=abb"})->PredictFrom("")).at(0).text,
            "bba");
}

TEST(StoredRunTest, TheReleasedFormatPredictsItsTestSamples) {
  const fs::path run = NewTestFolder() / "run";
  // A copy, since Bazel's data files are links.
  fs::copy("trainer/tests/testdata/runs/run_v1", run,
           fs::copy_options::recursive);
  const auto predictor = OrThrow(Predictor::Load(run));
  const auto rows = OrThrow(predictor->PredictFrom(""));
  ASSERT_EQ(rows.size(), 6);
  for (const Prediction& row : rows) {
    const at::Tensor& probabilities = row.values.at("probabilities");
    EXPECT_NEAR(probabilities.sum().item<double>(), 1, 1e-6);
    EXPECT_EQ(row.text, std::to_string(probabilities.argmax().item<int>()));
  }
  const TensorDict outputs =
      OrThrow(predictor->Predict({{"input", at::eye(4, at::kDouble)}}));
  EXPECT_TRUE(outputs.at("class").equal(outputs.at("logits").argmax(1)));
  EXPECT_THAT(predictor->Predict({{"input", at::eye(5)}}),
              FailsWith(HasSubstr("shapes")));
}

// Its text for a row of tokens is the string that the first one picks.
class Phrases : public NewInputs {
 public:
  explicit Phrases(std::vector<std::string> texts) : texts_(std::move(texts)) {}

  std::int64_t size() const override { return std::ssize(texts_); }
  TensorDict Gather(const BatchRequest& request) override {
    return {{"tokens", request.indices.unsqueeze(1)}};
  }
  std::string TextOf(const at::Tensor& tokens) const override {
    return texts_[tokens[0].item<int>()];
  }

 private:
  std::vector<std::string> texts_;
};

internal::PredictedBatch BatchOf(TensorDict outputs, const DataSpec& spec = {},
                                 const std::vector<std::string>& texts = {
                                     "text"}) {
  const std::int64_t size = outputs.begin()->second.size(0);
  internal::PredictedBatch batch = {.size = size, .total = size};
  internal::AddClasses(spec, {}, outputs);
  Interpret(outputs, spec, Phrases(texts), batch);
  return batch;
}

std::string Encoded(OutputFormat format,
                    const internal::PredictedBatch& batch) {
  return internal::PredictionEncoder(format).Encode(batch);
}

TEST(EncodingTest, ListsTheLabelsThatApply) {
  const auto batch = BatchOf(
      {{"logits",
        at::tensor({200.F, -200.F, 200.F, 0.F, -200.F, 0.F}).view({2, 3})}},
      {.num_classes = 3, .class_names = {"a", "b", "c"}, .multi_label = true});
  EXPECT_EQ(Encoded(OutputFormat::kCsv, batch),
            "labels,probability_a,probability_b,probability_c\n"
            "\"a;c\",1,0,1\n\"\",0.5,0,0.5\n");
}

TEST(EncodingTest, GivesPixelsTheirMasksValuesAndPaddingNoClass) {
  const at::Tensor logits = at::tensor({0.F, 1.F, 2.F, 1.F}).view({1, 2, 2});
  DataSpec spec = {
      .num_classes = 2, .class_names = {"0", "255"}, .target_shape = {1, 2}};
  EXPECT_EQ(Encoded(OutputFormat::kJsonLines,
                    BatchOf({{"logits", logits.unsqueeze(2)}}, spec)),
            "{\"class\":[[255,0]]}\n");
  spec.target_shape = {2};
  spec.input_kind = InputKind::kTokens;
  TensorDict outputs = {{"logits", logits}};
  internal::AddClasses(
      spec, {{"input", at::ones({1, 2})}, {"lengths", at::ones({1})}}, outputs);
  EXPECT_TRUE(outputs.at("class")[0].equal(at::tensor({1, -100}, at::kLong)));
}

TEST(EncodingTest, NamesClassesAndGivesNoneForNan) {
  const auto batch =
      BatchOf({{"logits", at::tensor({0.0F, 0.0F, -200.0F, 0.0F, NAN, 0.0F})
                              .view({3, 2})
                              .to(at::kBFloat16)}},
              {.num_classes = 2, .class_names = {"a,b", "-1"}});
  EXPECT_EQ(Encoded(OutputFormat::kCsv, batch),
            "class,\"probability_a,b\",probability_-1\n\"a,b\",0.5,0.5\n-1,0,"
            "1\n\"\",nan,nan\n");
  EXPECT_THAT(
      Encoded(OutputFormat::kJsonLines, batch),
      AllOf(HasSubstr(R"({"class":"-1","probabilities":{"a,b":0,"-1":1}})"),
            HasSubstr(R"("-1":null)")));
}

TEST(EncodingTest, NoTextBecomesAFormula) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"=1+1", "'=1+1"},      {"+A1", "'+A1"},
      {"-2+3", "'-2+3"},      {"@x", "'@x"},
      {"  =1", "'  =1"},      {"\t1", "\"'\t1\""},
      {"\n=1", "\"'\n'=1\""}, {"＝1", "'＝1"},
      {"-inf", "'-inf"},      {R"x(=A("b"))x", R"x("'=A(""b"")")x"},
      {"-2.5e3", "-2.5e3"},   {"a-b", "a-b"}};
  for (const auto& [text, cell] : cases) {
    const auto batch =
        BatchOf({{"tokens", at::zeros({1, 2}, at::kInt)}}, {}, {text});
    EXPECT_EQ(Encoded(OutputFormat::kCsv, batch), "text\n" + cell + "\n");
    EXPECT_EQ(Encoded(OutputFormat::kConsole, batch), text + "\n");
    EXPECT_EQ(nlohmann::json::parse(Encoded(OutputFormat::kJsonLines, batch))
                  .at("text"),
              text);
  }
}

TEST(EncodingTest, OtherOutputsKeepTheirNumbersAndShapes) {
  const auto batch =
      BatchOf({{"code", at::tensor({0.1, -2.0}, at::kDouble).view({1, 2, 1})},
               {"penalty", at::ones({})},
               {"flag", at::ones({1}, at::kBool)}});
  EXPECT_EQ(Encoded(OutputFormat::kCsv, batch),
            "code_0,code_1,flag\n0.1,-2,1\n");
  EXPECT_EQ(Encoded(OutputFormat::kJsonLines, batch),
            "{\"code\":[[0.1],[-2]],\"flag\":1}\n");
  EXPECT_THAT(Encoded(OutputFormat::kNpy, batch),
              AllOf(HasSubstr("<f8"), HasSubstr("(1, 3)")));
}

TEST(EncodingTest, RowsOfSeveralLengthsFitNoArray) {
  internal::PredictionEncoder encoder(OutputFormat::kNpy);
  encoder.Encode(BatchOf({{"tokens", at::zeros({1, 2}, at::kLong)}}));
  auto longer = BatchOf({{"tokens", at::zeros({1, 3}, at::kLong)}});
  longer.first = 1;
  EXPECT_THAT(CatchAsStatus([&] { encoder.Encode(longer); }),
              FailsWith(HasSubstr("only .jsonl")));
}

}  // namespace
}  // namespace sconce
