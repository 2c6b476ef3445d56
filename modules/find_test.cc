#include "sconce/modules/find.h"

#include <torch/torch.h>

#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

namespace nn = torch::nn;

class FindTest : public ::testing::Test {
 protected:
  FindTest() {
    root_.register_module(
        "net", nn::Sequential(linear_, nn::BatchNorm1d(1), nn::ReLU()));
    root_.register_module("net2", linear_);
    root_.register_buffer("count", at::zeros({}));
  }

  std::vector<std::string> Paths(std::string_view pattern) {
    std::vector<std::string> paths;
    for (const NamedModule& match : FindModules(root_, pattern))
      paths.push_back(match.path);
    return paths;
  }

  nn::Linear linear_{nn::LinearOptions(1, 1).bias(false)};
  nn::Module root_;
};

TEST_F(FindTest, AModuleByPath) {
  EXPECT_EQ(OrThrow(FindModule(root_, "net.0")), linear_.get());
  EXPECT_EQ(OrThrow(FindModule(root_, "")), &root_);
}

TEST_F(FindTest, AParameterOrBufferByPath) {
  EXPECT_TRUE(
      OrThrow(FindTensor(root_, "net.0.weight")).is_same(linear_->weight));
  EXPECT_EQ(OrThrow(FindTensor(root_, "net.1.running_var")).item<float>(), 1);
}

TEST_F(FindTest, AWrongPathListsTheRightOnes) {
  EXPECT_THAT(FindModule(root_, "nett"),
              FailsWith(EndsWith("net, net.0, net.1, net.2, net2")));
  EXPECT_THAT(FindTensor(root_, "net.0.bias"),
              FailsWith(HasSubstr("net.0.weight")));
}

TEST_F(FindTest, ALongListStartsWithTheNearestPaths) {
  for (int i = 0; i < 40; ++i)
    root_.register_module("block" + std::to_string(i), nn::ReLU());
  root_.register_module("head", nn::ReLU());
  EXPECT_THAT(
      FindModule(root_, "heat"),
      FailsWith(AllOf(HasSubstr("there are: head, "), EndsWith(", ..."))));
}

TEST_F(FindTest, ModulesByPattern) {
  EXPECT_THAT(Paths("*"),
              ElementsAre("", "net", "net.0", "net.1", "net.2", "net2"));
  EXPECT_THAT(Paths("net.[02]"), ElementsAre("net.0", "net.2"));
  EXPECT_THAT(Paths("net?"), ElementsAre("net2"));
  EXPECT_THAT(Paths("ne"), IsEmpty());
}

TEST_F(FindTest, TensorsByPatternOrByTheirModule) {
  EXPECT_THAT(FindParameters(root_, "*.bias").names(),
              ElementsAre("net.1.bias"));
  EXPECT_THAT(FindParameters(root_, "net").names(),
              ElementsAre("net.0.weight", "net.1.weight", "net.1.bias"));
  EXPECT_THAT(FindBuffers(root_, "*.running_*").names(),
              ElementsAre("net.1.running_mean", "net.1.running_var"));
}

TEST_F(FindTest, StateDictHasPythonsNamesAndOrder) {
  EXPECT_THAT(StateDict(root_).names(),
              ElementsAre("count", "net.0.weight", "net.1.weight", "net.1.bias",
                          "net.1.running_mean", "net.1.running_var",
                          "net.1.num_batches_tracked", "net2.weight"));
}

}  // namespace
}  // namespace sconce::test
