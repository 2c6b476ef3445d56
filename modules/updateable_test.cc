#include "sconce/modules/updateable.h"

#include <torch/torch.h>

#include <optional>

#include "absl/strings/str_cat.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;

using Events = std::vector<std::string>;

template <typename Base>
class Noting : public Base {
 public:
  using Base::AddObject;

  Noting(std::string label, Events* events)
      : label_(std::move(label)), events_(events) {}

  at::Tensor forward(const at::Tensor& input) { return input; }
  void UpdateStep(std::int64_t epoch, std::int64_t step,
                  bool on_load_weights) override {
    events_->push_back(absl::StrCat(label_, " ", epoch, "/", step,
                                    on_load_weights ? " load" : ""));
  }
  void UpdateStepEnd(std::int64_t epoch, std::int64_t step) override {
    events_->push_back(absl::StrCat(label_, " end ", epoch, "/", step));
  }

 private:
  std::string label_;
  Events* events_;
};

class UpdateableTest : public ::testing::Test {
 protected:
  template <typename Base = Module>
  std::shared_ptr<Noting<Base>> Make(const std::string& label) {
    return std::make_shared<Noting<Base>>(label, &events_);
  }

  Events events_;
};

TEST_F(UpdateableTest, ChildrenComeBeforeParents) {
  const auto root = Make("root");
  root->AddChild("a", Make("a"))->AddChild("inner", Make("inner"));
  root->AddChild("b", Make("b"));
  UpdateTree(root, 1, 7);
  EXPECT_THAT(events_, ElementsAre("inner 1/7", "a 1/7", "b 1/7", "root 1/7"));
  events_.clear();
  UpdateTreeEnd(root, 1, 7);
  EXPECT_THAT(events_, ElementsAre("inner end 1/7", "a end 1/7", "b end 1/7",
                                   "root end 1/7"));
}

TEST_F(UpdateableTest, GoesThroughStockContainers) {
  torch::nn::ModuleList list(Make("listed"));
  torch::nn::Sequential sequence(torch::nn::ReLU(), Make("in sequence"));
  torch::nn::Module plain;
  plain.register_module("list", list);
  list->push_back(sequence);
  UpdateTree(plain, 0, 2, /*on_load_weights=*/true);
  UpdateTreeEnd(plain, 0, 2);
  EXPECT_THAT(events_, ElementsAre("listed 0/2 load", "in sequence 0/2 load",
                                   "listed end 0/2", "in sequence end 0/2"));
}

TEST_F(UpdateableTest, ASharedChildIsUpdatedOnceAndBeforeEachParent) {
  const auto root = Make("root");
  const auto shared = Make("shared");
  root->AddChild("a", Make("a"))->AddChild("x", shared);
  root->AddChild("b", Make("b"))->AddChild("y", shared);
  UpdateTree(root, 0, 0);
  EXPECT_THAT(events_, ElementsAre("shared 0/0", "a 0/0", "b 0/0", "root 0/0"));
  events_.clear();
  UpdateTreeEnd(root, 0, 0);
  EXPECT_EQ(events_.size(), 4);
}

TEST_F(UpdateableTest, ReachesHeldObjectsOnce) {
  const auto root = Make("root");
  const auto sampler = root->AddObject("sampler", Make<Object>("sampler"));
  root->AddObject("again",
                  sampler->AddObject("clock", Make<Updateable>("clock")));
  UpdateTree(root, 0, 1);
  EXPECT_THAT(events_, ElementsAre("clock 0/1", "sampler 0/1", "root 0/1"));
}

TEST_F(UpdateableTest, AddObjectRefusesNullATakenNameAndParameters) {
  const auto root = Make("root");
  root->AddObject("a", Make<Object>("a"));
  EXPECT_THAT([&] { root->AddObject("a", Make<Object>("b")); },
              ThrowsWith("two objects"));
  EXPECT_THAT([&] { root->AddObject("b", std::shared_ptr<Object>()); },
              ThrowsWith("null"));
  EXPECT_THAT(
      [&] { root->AddObject("c", std::make_shared<Grid>(GridConfig())); },
      ThrowsWith("AddChild"));
}

TEST_F(UpdateableTest, HelpersTakeAnyPointerOrHolder) {
  const auto node = Make("n");
  Module parent;
  UpdateTree(*node, 0, 0);
  UpdateTree(node.get(), 0, 1);
  UpdateTree(std::shared_ptr<torch::nn::Module>(node), 0, 2);
  UpdateTree(torch::nn::Sequential(node), 0, 3);
  UpdateTree(parent.AddChild("n", node), 0, 4);
  UpdateTree(std::optional(node), 0, 5);
  UpdateTree(torch::nn::AnyModule(node), 0, 6);
  UpdateTree(std::make_unique<Noting<Object>>("n", &events_), 0, 7);
  EXPECT_THAT(events_, ElementsAre("n 0/0", "n 0/1", "n 0/2", "n 0/3", "n 0/4",
                                   "n 0/5", "n 0/6", "n 0/7"));
}

TEST_F(UpdateableTest, HelpersDoNothingForWhatCannotBeUpdated) {
  const auto both = [](auto&& object) {
    UpdateTree(object, 0, 0);
    UpdateTreeEnd(object, 0, 0);
  };
  EXPECT_NO_THROW({
    both(3);
    both(std::string("text"));
    both(at::ones({1}));
    both(torch::nn::Linear(1, 1));
    both(torch::nn::Linear(nullptr));
    both(std::shared_ptr<Module>());
    both(static_cast<Object*>(nullptr));
    both(Child<Layer>());
  });
}

TEST_F(UpdateableTest, SeesAChildAddedSinceTheLastStep) {
  const auto root = Make("root");
  UpdateTree(root, 0, 0);
  root->register_module("late", Make("late"));
  UpdateTree(root, 0, 1);
  EXPECT_THAT(events_, ElementsAre("root 0/0", "late 0/1", "root 0/1"));
}

}  // namespace
}  // namespace sconce::test
