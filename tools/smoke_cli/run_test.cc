// Deliberately broken entries, one for each way to fail. Nothing here may touch
// a tensor outside an entry's functions.

#include "sconce/tools/smoke_cli/run.h"

#include <torch/torch.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/module.h"
#include "sconce/tools/smoke_cli/process.h"

namespace sconce::internal::smoke {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

struct Toy : Module {
  torch::nn::Linear a = register_module("a", torch::nn::Linear(4, 4));
  torch::nn::Linear b = register_module("b", torch::nn::Linear(4, 4));
  at::Tensor unsaved = at::randn({4});
  at::Tensor declared = at::randn({4});

  void DeclareState(StateRegistry& state) override {
    state.Add("declared", &declared);
  }
};

// Gets the model, the batch, and a sound output.
using Twist = std::function<at::Tensor(Toy&, const at::Tensor&, at::Tensor)>;

ZooEntry Entry(std::string name, Twist twist = nullptr,
               ZooAttributes attributes = {}, ZooLoss loss = nullptr) {
  return MakeZooEntry(
      std::move(name), [] { return std::make_shared<Toy>(); },
      [] { return TensorDict{{"x", at::randn({8, 4})}}; },
      [twist = std::move(twist)](Toy& toy, const TensorDict& batch) {
        const at::Tensor y = toy.b(toy.a(batch.at("x"))) + toy.declared;
        return twist ? twist(toy, batch.at("x"), y) : y;
      },
      [](const at::Tensor& y) { return TensorDict{{"y", y}}; }, std::move(loss),
      std::move(attributes));
}

#define TWIST(...)                                                    \
  []([[maybe_unused]] Toy& toy, [[maybe_unused]] const at::Tensor& x, \
     [[maybe_unused]] at::Tensor y) -> at::Tensor { __VA_ARGS__; }

Result Try(const ZooEntry& entry, const char* precision = "fp32") {
  return TryEntry(entry, {.device = "cpu", .precision = precision});
}

MATCHER_P2(Fails, check, cause, "") {
  *result_listener << Dump(arg);
  return arg.failed_check == check && arg.checks.at(check) == "failed" &&
         arg.error.find(cause) != std::string::npos;
}

MATCHER(Passes, "") {
  *result_listener << Dump(arg);
  return arg.passed() && arg.error.empty();
}

TEST(ChecksTest, ASoundEntryPassesAndIsMeasured) {
  const Result result =
      Try(Entry("sound", TWIST(at::ones({1 << 20}); return y)));
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.parameters, 40);
  EXPECT_GT(result.step_seconds, 0);
  EXPECT_NEAR(result.peak_memory_bytes, 4 << 20, 1 << 16);
  EXPECT_EQ(result.checks.at("checkpoint"), "passed");
  EXPECT_EQ(result.checks.at("agreement"), "skipped");
}

TEST(ChecksTest, TheFirstPassCanFail) {
  ZooEntry unbuilt = Entry("unbuilt");
  unbuilt.build = [] { return nullptr; };
  EXPECT_THAT(Try(unbuilt), Fails("build", "null"));
  EXPECT_THAT(Try(Entry("throws", TWIST(return y.mm(y)))),
              Fails("forward", "cannot be multiplied"));
  EXPECT_THAT(Try(Entry("nan", TWIST(return y * NAN))),
              Fails("outputs", "\"y\" is not finite"));
  const ZooLoss infinite = [](const auto&, const TensorDict& outputs) {
    return outputs.at("y").sum() / 0;
  };
  EXPECT_THAT(Try(Entry("infinite", nullptr, {}, infinite)),
              Fails("loss", "not finite"));
}

TEST(ChecksTest, TrainingCanFail) {
  EXPECT_THAT(Try(Entry("detached", TWIST(return y.detach()))),
              Fails("gradients", "detached"));
  EXPECT_THAT(
      Try(Entry("half_detached", TWIST(return toy.b(toy.a(x).detach())))),
      Fails("gradients", "a.weight got no gradient"));
  EXPECT_THAT(Try(Entry("nan_gradient", TWIST(return (y * 0).sqrt()))),
              Fails("gradients", "the gradient of a.weight is not finite"));
  EXPECT_THAT(Try(Entry("flat", TWIST(return y * 0))),
              Fails("update", "no parameter moved"));
  EXPECT_THAT(Try(Entry("uphill", TWIST(return 2 * y.detach() - y))),
              Fails("learning", "the loss went from"));
}

TEST(ChecksTest, EvaluationCanFail) {
  EXPECT_THAT(Try(Entry("noisy", TWIST(return at::dropout(y, 0.5, true)))),
              Fails("repeatability", "between two evaluations"));
  EXPECT_THAT(Try(Entry("unsaved", TWIST(return y + toy.unsaved))),
              Fails("checkpoint", "\"y\" differs"));
  // In 16 bits, the offset swallows the values.
  const ZooEntry lossy = Entry(
      "lossy", TWIST(return toy.is_training() ? y : toy.a(x) + 512 - 512));
  EXPECT_THAT(Try(lossy), Passes());
  EXPECT_THAT(Try(lossy, "bf16_mixed"), Fails("agreement", "from the CPU's"));
}

TEST(ChecksTest, RespectsAttributes) {
  const Twist only_a = TWIST(return toy.a(x));
  EXPECT_THAT(Try(Entry("branch", only_a, {.has_control_flow = true})),
              Passes());
  EXPECT_THAT(Try(Entry("unused", only_a, {.unused_parameters = {"b"}})),
              Passes());
  EXPECT_THAT(Try(Entry("used", nullptr, {.unused_parameters = {"b"}})),
              Fails("gradients", "b.weight is in unused_parameters"));

  const Twist skips = TWIST(static int calls = 0;
                            return ++calls == 1 ? toy.a(x) : toy.a(x) + y * 0);
  const ZooAttributes stochastic = {.has_stochastic_depth_prob = true};
  EXPECT_THAT(Try(Entry("skips", skips)), Fails("gradients", "b.weight"));
  EXPECT_THAT(Try(Entry("skips", skips, stochastic)), Passes());
  EXPECT_THAT(Try(Entry("always_skips", only_a, stochastic)),
              Fails("gradients", "b.weight"));
}

TEST(ChecksTest, AModuleWithoutParametersIsNotTrained) {
  const Result result =
      Try(MakeZooEntry(
              "relu", [] { return torch::nn::ReLU(); },
              [] { return TensorDict{{"x", at::randn({3})}}; },
              [](auto& relu, const TensorDict& batch) {
                TORCH_CHECK(batch.at("x").scalar_type() == at::kDouble);
                return relu.forward(batch.at("x"));
              },
              [](const at::Tensor& y) { return TensorDict{{"y", y}}; }),
          "fp64");
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.checks.at("learning"), "skipped");
}

TEST(ChecksTest, AnEntryThatHangsOrExitsFails) {
  const Result hung = TryEntry(Entry("hangs", TWIST(while (true) pause())),
                               {.device = "cpu", .timeout_seconds = 0.5});
  EXPECT_FALSE(hung.passed());
  EXPECT_THAT(hung.error, HasSubstr("timed out after 500ms"));
  EXPECT_THAT(Try(Entry("exits", TWIST(_exit(0)))),
              Fails("forward", "exited early"));
}

class CommandTest : public ::testing::Test {
 public:
  CommandTest() {
    EXPECT_OK(zoo.Add(Entry(
        "crashes<&>", TWIST(std::cerr << "last\x01\xff words"; std::abort()))));
    EXPECT_OK(zoo.Add(Entry("sound_a")));
    EXPECT_OK(zoo.Add(Entry("sound_b")));
  }

  int Smoke(const std::vector<std::string>& arguments) {
    out.str("");
    errors.str("");
    return smoke::Run(zoo, arguments, folder, out, errors);
  }

  Zoo zoo;
  const std::filesystem::path folder = NewTestFolder();
  std::ostringstream out;
  std::ostringstream errors;
};

TEST_F(CommandTest, ACrashFailsAloneAndIsReported) {
  EXPECT_EQ(Smoke({"--exclude", "_b", "--json=r.json", "--junit=r.xml"}), 1);
  EXPECT_THAT(out.str(),
              AllOf(ContainsRegex("sound_a +40 +[0-9.]+ +[0-9.]+ +ok"),
                    HasSubstr("crashes<&>: forward: crashed: Aborted\n  last"),
                    HasSubstr("1 passed, 1 failed")));
  const auto json = nlohmann::json::parse(ReadTestFile(folder / "r.json"));
  EXPECT_EQ(json["failed"], 1);
  EXPECT_EQ(json["entries"][0]["checks"]["build"], "passed");
  EXPECT_EQ(json["entries"][0]["checks"]["forward"], "failed");
  EXPECT_EQ(json["entries"][0]["checks"]["loss"], "skipped");
  EXPECT_EQ(json["entries"][1]["passed"], true);
  EXPECT_THAT(ReadTestFile(folder / "r.xml"),
              AllOf(HasSubstr(R"(tests="2" failures="1")"),
                    HasSubstr(R"(name="crashes&lt;&amp;&gt;")"),
                    HasSubstr("last\uFFFD words</failure>")));
}

TEST_F(CommandTest, JobsRunAtOnceAndTheTableKeepsItsOrder) {
  // The first entry cannot end until the third starts, after the second's end.
  const std::filesystem::path started = folder / "started";
  EXPECT_OK(zoo.Add(Entry("job_1", [&](Toy&, const at::Tensor&, at::Tensor y) {
    while (!std::filesystem::exists(started)) usleep(1000);
    return y;
  })));
  EXPECT_OK(zoo.Add(Entry("job_2", TWIST(std::abort()))));
  EXPECT_OK(zoo.Add(Entry("job_3", [&](Toy&, const at::Tensor&, at::Tensor y) {
    std::filesystem::create_directory(started);
    return y;
  })));
  EXPECT_EQ(Smoke({"--filter=job_", "--jobs=2", "--device=cpu"}), 1);
  EXPECT_THAT(
      out.str(),
      ContainsRegex("job_1 .* ok\njob_2 .* FAILED: forward\njob_3 .* ok\n"));
}

TEST_F(CommandTest, FiltersAddUp) {
  EXPECT_EQ(Smoke({"--list", "--filter=_b", "--filter=crash"}), 0);
  EXPECT_EQ(out.str(), "crashes<&>\nsound_b\n");
  EXPECT_EQ(Smoke({"--filter=_b", "--device=CPU", "--precision=64-true"}), 0);
  EXPECT_THAT(out.str(), HasSubstr("1 passed, 0 failed on cpu in fp64"));
}

TEST_F(CommandTest, BadInputExitsWithTwoAndRunsNothing) {
  const std::pair<std::string, std::string> cases[] = {
      {"--filter=nothing", "no zoo entry's name contains \"nothing\""},
      {"--exclude=s", "leaves no entry"},
      {"--filter=", "needs a value"},
      {"--device=cuda:127", "there is no cuda:127"},
      {"--device=tpu", "is not cpu"},
      {"--precision=8", "is not fp32"},
      {"--timeout=nan", "above 0"},
      {"--jobs=0", "--jobs needs a whole number above 0"},
      {"--json=absent/r.json", "absent/r.json"},
      {"--color", "unknown flag --color"},
      {"sound", "--filter=sound"}};
  for (const auto& [argument, cause] : cases) {
    EXPECT_EQ(Smoke({argument}), 2) << argument;
    EXPECT_THAT(errors.str(), HasSubstr(cause));
    EXPECT_EQ(out.str(), "");
  }
  EXPECT_FALSE(zoo.Add(Entry("sound_a")).ok());
  EXPECT_EQ(Smoke({"--list"}), 2);
  EXPECT_THAT(errors.str(), HasSubstr("two zoo entries"));
}

TEST(ForkServerTest, AnswersFromTheProcessAsItWas) {
  std::string state = "early ";
  const ForkServer server(
      [&](const std::string& text) { return state + text; });
  state = "late ";
  EXPECT_EQ(server.Ask("one"), "early one");
  EXPECT_EQ(server.Ask(std::string(1 << 20, 'x')).size(), (1 << 20) + 6);
}

TEST(SmokeModelTest, TriesExportedFilesInPlaceOfTheZoo) {
  const std::vector<std::string> arguments = {
      "--device=cpu", "--model=features.pt2", "noisy.pt2", "noisy.eval.pt2",
      "functional.pt2"};
  std::ostringstream out;
  EXPECT_EQ(smoke::Run(Zoo(), arguments, "modules/exported/testdata", out, out),
            0)
      << out.str();
  EXPECT_THAT(out.str(), AllOf(HasSubstr("features"), HasSubstr("noisy"),
                               HasSubstr("3 passed")));
  EXPECT_EQ(smoke::Run(Zoo(), arguments, "nowhere", out, out), 2);
}

}  // namespace
}  // namespace sconce::internal::smoke
