#include "sconce/modules/logger.h"

#include <thread>

#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

class LoggerTest : public ::testing::Test {
 protected:
  LogRecord record_;
  const LogCapture capture_{&record_};
  const Logger logger_;
};

TEST_F(LoggerTest, CollectsEachKindUnderModel) {
  const Module module;
  module.logger().Scalar("count", 3);
  module.logger().Scalar("mean", at::full({1, 1}, 0.5));
  module.logger().Histogram("weights", at::ones({2, 3}));
  module.logger().Image("gray", at::ones({4, 5}));
  module.logger().Text("note", "hello");
  EXPECT_EQ(record_.scalars.at("model/count").item<double>(), 3);
  EXPECT_EQ(record_.scalars.at("model/mean").dim(), 0);
  EXPECT_THAT(record_.histograms.at("model/weights").sizes(), ElementsAre(6));
  EXPECT_THAT(record_.images.at("model/gray").sizes(), ElementsAre(1, 4, 5));
  EXPECT_THAT(record_.texts, ElementsAre(Pair("model/note", "hello")));
}

TEST_F(LoggerTest, TheNamespaceCanChange) {
  Module module;
  module.set_log_namespace("encoder");
  module.logger().Scalar("a", 1);
  Logger("").Scalar("b", 1);
  EXPECT_THAT(record_.scalars.names(), ElementsAre("encoder/a", "b"));
}

TEST_F(LoggerTest, ALazyValueRunsOnlyWhenCollectedAndWithoutGradients) {
  int calls = 0;
  const auto tensor = [&] {
    ++calls;
    EXPECT_FALSE(at::GradMode::is_enabled());
    return at::ones({1, 1});
  };
  const auto log = [&] {
    logger_.Scalar("a", tensor);
    logger_.Histogram("a", tensor);
    logger_.Image("a", tensor);
    logger_.Text("a", [&] { return std::to_string(++calls); });
  };
  {
    const LogCapture off(nullptr);
    log();
  }
  EXPECT_EQ(calls, 0);
  log();
  EXPECT_EQ(record_.texts.at("model/a"), "4");
}

TEST_F(LoggerTest, KeepsADetachedCopyOfTheLastValue) {
  const at::Tensor weight = at::ones({}).requires_grad_();
  logger_.Scalar("a", 7);
  logger_.Scalar("a", weight);
  weight.detach().zero_();
  EXPECT_EQ(record_.scalars.at("model/a").item<float>(), 1);
  EXPECT_FALSE(record_.scalars.at("model/a").requires_grad());
}

TEST_F(LoggerTest, DoesNotReadATensorsValue) {
  logger_.Scalar("a", at::empty({}, at::kMeta));
  EXPECT_TRUE(record_.scalars.at("model/a").is_meta());
}

TEST_F(LoggerTest, ACaptureBelongsToItsThread) {
  std::thread([&] { logger_.Scalar("a", 1); }).join();
  EXPECT_TRUE(record_.scalars.empty());
}

TEST_F(LoggerTest, RefusesAWrongShapeOrType) {
  EXPECT_THAT([&] { logger_.Scalar("a", at::ones({2})); },
              ThrowsWith("model/a has shape [2]"));
  for (const at::Tensor& image :
       {at::ones({2, 4, 4}), at::ones({4}), at::ones({0, 4}),
        at::ones({4, 4}, at::kLong)}) {
    EXPECT_THAT([&] { logger_.Image("a", image); },
                ThrowsWith("the image model/a"));
  }
}

}  // namespace
}  // namespace sconce::test
