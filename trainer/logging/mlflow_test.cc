#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/base/testing/http_server.h"
#include "sconce/trainer/logging/mlflow_client.h"
#include "sconce/trainer/logging/run_log.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

using Json = nlohmann::json;

class MlflowTest : public testing::Test {
 public:
  MlflowTest() {
    for (const char* const name :
         {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_RUN_ID", "MLFLOW_TRACKING_USERNAME",
          "MLFLOW_HTTP_REQUEST_TIMEOUT"})
      unsetenv(name);
    setenv("no_proxy", "*", 1);
    setenv("MLFLOW_TRACKING_URI", server.url.c_str(), 1);
    setenv("MLFLOW_TRACKING_TOKEN", "secret", 1);
  }

  std::unique_ptr<RunLog> Open(int step, bool mlflow = true) {
    return OrThrow(RunLog::Open(LocalFileSystem(), folder,
                                {.jsonl = true, .mlflow = mlflow}, config, step,
                                console));
  }

  static void Write(RunLog& log, int first, int last) {
    for (int step = first; step <= last; ++step)
      EXPECT_OK(log.Write({.step = step, .position = 1}, {{"loss", 1}}, {}));
  }

  // Keeps one run, and has the real server's limits.
  std::string Answer(const std::string& request) {
    if (before_answer) {
      if (std::string reply = before_answer(); !reply.empty()) return reply;
    }
    Json body = Json::parse(request.substr(request.find("\r\n\r\n")), nullptr,
                            /*allow_exceptions=*/false);
    if (absl::StrContains(request, "runs/create")) ++runs;
    if (runs == 0)
      return "404 No\r\n\r\n{\"error_code\": \"RESOURCE_DOES_NOT_EXIST\"}";
    if (absl::StrContains(request, "runs/update"))
      statuses.push_back(body["status"]);
    if (absl::StrContains(request, "runs/log-batch")) Store(body);
    Json run = {{"info", {{"run_id", "abc"}}}};
    for (const auto& [key, value] : params)
      run["data"]["params"].push_back({{"key", key}, {"value", value}});
    for (const auto& [key, all] : steps)
      run["data"]["metrics"].push_back({{"key", key}, {"step", all.back()}});
    return "200 OK\r\n\r\n" + Json{{"run", run}}.dump();
  }

  void Store(Json& batch) {
    EXPECT_LE(batch["metrics"].size(), 1000);
    EXPECT_LE(batch["params"].size(), 100);
    for (const Json& metric : batch["metrics"]) {
      steps[metric["key"]].push_back(metric["step"]);
      EXPECT_FALSE(metric["value"].is_null());
    }
    for (const Json& param : batch["params"])
      EXPECT_TRUE(params.emplace(param["key"], param["value"]).second) << param;
    for (const Json& tag : batch["tags"]) tags[tag["key"]] = tag["value"];
  }

  // Its reply, unless empty, takes the place of the usual one.
  std::function<std::string()> before_answer;
  int runs = 0;
  std::vector<std::string> statuses;
  std::map<std::string, std::vector<int>> steps;
  std::map<std::string, std::string> params;
  std::map<std::string, std::string> tags;

  std::filesystem::path folder = NewTestFolder();
  ExperimentConfig config;
  Console console{nullptr};
  HttpServer server{"127.0.0.1", [this](const std::string& request) {
                      return Answer(request);
                    }};
};

TEST_F(MlflowTest, SendsTheConfigAndEveryNumberInBatches) {
  for (int i = 0; i < 120; ++i) config.add_taps()->set_path("a");
  auto log = Open(0);
  Write(*log, 1, 1200);
  log->WriteSpeed(1201, {{"speed", 5}});
  ASSERT_OK(log->Write({.step = 1201}, {{"odd", NAN}}, {}));
  log->Finish({.step = 1201, .metrics = {{"test/loss", 1}, {"loss", 1}}});
  log.reset();
  EXPECT_THAT(server.TakeRequests(),
              Each(HasSubstr("Authorization: Bearer secret\r\n")));
  EXPECT_THAT(steps["loss"], SizeIs(1200));
  for (const char* const key : {"speed", "odd", "test/loss"})
    EXPECT_THAT(steps[key], ElementsAre(1201)) << key;
  EXPECT_EQ(params["taps.119.path"], "a");
  EXPECT_THAT(statuses, ElementsAre("FINISHED"));
  EXPECT_THAT(console.warnings(), IsEmpty());
}

TEST_F(MlflowTest, AResumedRunGoesOnWithEachStepOnce) {
  config.mutable_trainer()->set_max_steps(4);
  Write(*Open(0), 1, 4);
  config.mutable_trainer()->set_max_steps(9);
  auto log = Open(2);
  Write(*log, 3, 5);
  log->Finish({.step = 5, .signal = 15});
  log.reset();
  EXPECT_EQ(runs, 1);
  EXPECT_THAT(steps["loss"], ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(statuses, ElementsAre("FAILED", "RUNNING", "KILLED"));
  EXPECT_THAT(tags, ElementsAre(Pair("from_step_2/trainer.max_steps", "9")));
}

TEST_F(MlflowTest, ResumingSendsWhatTheServerMissed) {
  Write(*Open(0), 1, 1);
  Write(*Open(1, /*mlflow=*/false), 2, 3);
  Write(*Open(3), 4, 4);
  EXPECT_THAT(steps["loss"], ElementsAre(1, 2, 3, 4));
}

TEST_F(MlflowTest, ARunThatTheServerLacksIsMadeAnew) {
  WriteTestFile(folder / "mlflow_run_id", "gone\n");
  Write(*Open(0), 1, 1);
  EXPECT_EQ(ReadTestFile(folder / "mlflow_run_id"), "abc\n");
  EXPECT_THAT(console.warnings(), ElementsAre(HasSubstr("gone")));
}

TEST_F(MlflowTest, TriesAgainUntilTheServerIsBack) {
  std::promise<void> back;
  before_answer = [&, calls = 0]() mutable {
    if (++calls == 2) back.set_value();
    return calls == 1 ? "503 Down\r\n\r\n" : "";
  };
  auto log = Open(0);
  Write(*log, 1, 2);
  back.get_future().wait();
  log.reset();
  EXPECT_THAT(steps["loss"], ElementsAre(1, 2));
  EXPECT_THAT(console.warnings(), ElementsAre(HasSubstr("HTTP 503")));
}

TEST_F(MlflowTest, TheRunEndsThoughTheServerNeverAnswers) {
  setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1", 1);
  std::promise<void> ended;
  before_answer = [wait = ended.get_future().share()] {
    wait.wait();
    return "503 Down\r\n\r\n";
  };
  auto log = Open(0);
  Write(*log, 1, 3);
  EXPECT_OK(log->Sync());
  log.reset();
  ended.set_value();
  EXPECT_THAT(console.warnings(), Contains(HasSubstr("gets no more")));
}

TEST_F(MlflowTest, ARefusalIsExplainedWithoutTheCredentials) {
  setenv("MLFLOW_TRACKING_USERNAME", "me", 1);
  setenv("MLFLOW_TRACKING_PASSWORD", "secret", 1);
  before_answer = [] { return "401 No\r\n\r\n{\"message\": \"secret\"}"; };
  Write(*Open(0), 1, 1);
  EXPECT_THAT(server.TakeRequests(),
              ElementsAre(HasSubstr("Authorization: Basic bWU6c2VjcmV0\r\n")));
  EXPECT_THAT(console.warnings(),
              ElementsAre(AllOf(HasSubstr("MLFLOW_TRACKING_PASSWORD"),
                                Not(HasSubstr("secret")))));
}

TEST_F(MlflowTest, HasNoDefaultServer) {
  unsetenv("MLFLOW_TRACKING_URI");
  Write(*Open(0), 1, 1);
  EXPECT_THAT(console.warnings(),
              ElementsAre(HasSubstr("MLFLOW_TRACKING_URI")));
}

TEST(MlflowKeyTest, IsANormalPathOfAllowedCharacters) {
  EXPECT_EQ(MlflowKey("val/f1 a-b_c.d"), "val/f1 a-b_c.d");
  EXPECT_EQ(MlflowKey("a[0]=é"), "a.0_3d_c3_a9");
  EXPECT_EQ(MlflowKey("/a//../"), "_/a/_/_../_");
  EXPECT_THAT(MlflowKey(std::string(300, '/')), SizeIs(249));
}

}  // namespace
}  // namespace sconce::internal
