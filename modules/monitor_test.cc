#include "sconce/modules/monitor.h"

#include <torch/torch.h>

#include <optional>

#include "sconce/modules/surgery.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

namespace nn = torch::nn;

class MonitorTest : public ::testing::Test {
 protected:
  Tap::Function Note() {
    return [this](std::string_view name, at::Tensor& tensor) {
      seen_.emplace_back(name, tensor.sum().item<double>());
    };
  }
  TapHandle Add(std::string_view pattern, Tap tap) {
    return OrThrow(monitor_.AddTap(pattern, std::move(tap)));
  }
  at::Tensor Forward() { return root_->forward(at::ones({})); }

  // Multiplies by 2, 3 and 5.
  const std::shared_ptr<Layer> root_ = Build(R"(
    [sconce.test.chain] {
      layers { [sconce.test.grid] { fill: 2 } }
      layers { [sconce.test.chain] {
        layers { [sconce.test.grid] { fill: 3 } }
        layers { [sconce.test.grid] { fill: 5 } }
      } }
    })");
  Monitor monitor_{root_.get()};
  std::vector<std::pair<std::string, double>> seen_;
};

TEST_F(MonitorTest, TapsModulesByPathOrPattern) {
  const TapHandle first = Add("0", {.on_result = Note()});
  const TapHandle inner = Add("1.*", {.on_result = Note()});
  EXPECT_EQ(Forward().item<float>(), 30);
  EXPECT_THAT(seen_,
              ElementsAre(Pair("0", 2), Pair("1.0", 6), Pair("1.1", 30)));
}

TEST_F(MonitorTest, ATapCanChangeAResult) {
  const TapHandle tap = Add(
      "0", {.on_result = [](std::string_view, at::Tensor& x) { x = x + 1; }});
  EXPECT_EQ(Forward().item<float>(), 45);
}

TEST_F(MonitorTest, TapsGradients) {
  const TapHandle tap = Add("*0", {.on_gradient = Note()});
  Forward().backward();
  EXPECT_THAT(seen_, ElementsAre(Pair("1.0", 5), Pair("0", 15)));
  EXPECT_EQ(GridAt(*root_, "0").cells.grad().item<float>(), 15);
}

TEST_F(MonitorTest, ATapCanChangeAGradient) {
  const TapHandle tap = Add(
      "0", {.on_gradient = [](std::string_view, at::Tensor& g) { g = -g; }});
  Forward().backward();
  EXPECT_EQ(GridAt(*root_, "0").cells.grad().item<float>(), -15);
  EXPECT_EQ(GridAt(*root_, "1.0").cells.grad().item<float>(), 10);
}

TEST_F(MonitorTest, AGradientTapIsQuietWithoutGradients) {
  const TapHandle tap = Add("0", {.on_gradient = Note()});
  const at::NoGradGuard no_grad;
  EXPECT_EQ(Forward().item<float>(), 30);
  EXPECT_THAT(seen_, IsEmpty());
}

TEST_F(MonitorTest, ALeafsGradientIsSeenOnceAPass) {
  at::Tensor leaf = at::ones({}).requires_grad_();
  const auto get = monitor_.Wrap("leaf", [&] { return leaf; });
  const TapHandle tap = Add("leaf", {.on_gradient = Note()});
  (get() * 2).backward();
  (get() * 3).backward();
  EXPECT_THAT(seen_, ElementsAre(Pair("leaf", 2), Pair("leaf", 3)));
}

TEST_F(MonitorTest, AGradientTapSurvivesAChangeInPlace) {
  const at::Tensor leaf = at::ones({2}).requires_grad_();
  const auto view =
      monitor_.Wrap("view", [&] { return (leaf * 2).view({1, 2}); });
  const TapHandle tap = Add("view", {.on_gradient = Note()});
  view().mul_(3).sum().backward();
  EXPECT_THAT(seen_, ElementsAre(Pair("view", 6)));
}

TEST_F(MonitorTest, ATapIsRemovedByHandOrWithItsHandle) {
  TapHandle removed = Add("0", {.on_result = Note()});
  TapHandle overwritten = Add("1", {.on_result = Note()});
  removed.Remove();
  overwritten = Add("1.0", {.on_result = Note()});
  {
    const TapHandle destroyed = Add("1.0", {.on_result = Note()});
  }
  Forward();
  EXPECT_THAT(seen_, ElementsAre(Pair("1.0", 6)));
}

TEST_F(MonitorTest, ATapRemovedBeforeTheBackwardPassSeesNoGradient) {
  TapHandle tap = Add("0", {.on_gradient = Note()});
  const at::Tensor result = Forward();
  tap.Remove();
  result.backward();
  EXPECT_THAT(seen_, IsEmpty());
}

TEST_F(MonitorTest, ATapMayRemoveItself) {
  TapHandle tap;
  int calls = 0;
  tap = Add("*", {.on_result = [&](std::string_view, at::Tensor&) {
              tap.Remove();
              ++calls;
            }});
  Forward();
  EXPECT_EQ(calls, 1);
}

TEST_F(MonitorTest, NamesEachTensorOfACompoundResult) {
  const auto compound = monitor_.Wrap("f", [](const at::Tensor& x) {
    return std::tuple(TensorDict{{"key", x}}, 7, std::vector{x + 1, x + 2},
                      std::optional(x + 3), at::Tensor(), std::vector{true});
  });
  const TapHandle tap = Add("f", {.on_result = Note()});
  EXPECT_EQ(std::get<1>(compound(at::ones({}))), 7);
  EXPECT_THAT(seen_, ElementsAre(Pair("f/0/key", 1), Pair("f/2/0", 2),
                                 Pair("f/2/1", 3), Pair("f/3", 4)));
}

TEST_F(MonitorTest, WrapsAnyCallable) {
  int total = 0;
  monitor_.Wrap("void", [&](std::unique_ptr<int> x) { total += *x; })(
      std::make_unique<int>(4));
  EXPECT_EQ(total, 4);
  const auto count =
      monitor_.Wrap("mutable", [n = 0]() mutable { return ++n; });
  count();
  EXPECT_EQ(count(), 2);
  const auto member = monitor_.Wrap("member", &Layer::forward);
  const TapHandle tap = Add("member", {.on_result = Note()});
  member(*root_, at::ones({}));
  EXPECT_THAT(seen_, ElementsAre(Pair("member", 30)));
}

TEST_F(MonitorTest, AModuleWrapsUnderItsOwnPath) {
  const auto negate =
      GridAt(*root_, "1.0").Wrap("negate", [](const at::Tensor& x) {
        return -x;
      });
  const TapHandle tap = Add("1.0.negate", {.on_result = Note()});
  negate(at::ones({}));
  EXPECT_THAT(seen_, ElementsAre(Pair("1.0.negate", -1)));
}

TEST_F(MonitorTest, AWrappedNameDoesNotHideAModule) {
  const auto same_name = monitor_.Wrap("0", [&] { return Forward(); });
  const TapHandle tap = Add("0", {.on_result = Note()});
  same_name();
  EXPECT_THAT(seen_, ElementsAre(Pair("0", 2), Pair("0", 30)));
}

TEST_F(MonitorTest, TapsInsideANonModuleAndOnceInsideASharedModule) {
  const auto teacher =
      root_->AddNonModule("teacher", std::make_shared<Sequential>(nn::ReLU()));
  root_->register_module("alias", root_->children()[1]);
  const TapHandle tap = Add("*.0", {.on_result = Note()});
  teacher->forward(Forward());
  EXPECT_THAT(seen_, ElementsAre(Pair("1.0", 6), Pair("teacher.0", 30)));
}

TEST_F(MonitorTest, ATapFollowsAReplacement) {
  const TapHandle tap = Add("0", {.on_result = Note()});
  ASSERT_OK(ReplaceModule(*root_, "0", nn::Identity()));
  Forward();
  EXPECT_THAT(seen_, ElementsAre(Pair("0", 1)));
}

TEST_F(MonitorTest, SaysWhyAPathCannotBeTapped) {
  EXPECT_THAT(
      monitor_.AddTap("2", {}).status(),
      FailsWith(AllOf(HasSubstr("\"2\""), HasSubstr("0, 1, 1.0, 1.1"))));
  root_->register_module("plain", nn::ReLU());
  EXPECT_THAT(monitor_.AddTap("plain", {}).status(),
              FailsWith(HasSubstr("AddChild")));
  EXPECT_THAT(Monitor().AddTap("*", {}).status(), FailsWith(HasSubstr("none")));
}

}  // namespace
}  // namespace sconce::test
