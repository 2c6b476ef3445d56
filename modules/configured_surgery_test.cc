#include "sconce/modules/configured_surgery.h"

#include <torch/torch.h>

#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layers/transformer_parts.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

namespace nn = torch::nn;

class ConfiguredSurgeryTest : public ::testing::Test {
 protected:
  absl::Status Apply(std::string_view text) {
    ABSL_ASSIGN_OR_RETURN(const auto config, ParseConfig<SurgeryConfig>(text));
    return ApplySurgery(net_, config);
  }
  at::Tensor Forward() { return net_.forward(at::ones({1, 2, 4, 4})); }

  Sequential net_{nn::Conv2d(nn::Conv2dOptions(2, 6, 1).groups(2)),
                  std::make_shared<Sequential>(nn::Linear(4, 3), nn::ReLU())};
};

TEST_F(ConfiguredSurgeryTest, SetsAnOption) {
  ASSERT_OK(Apply("path: '0' set { option: 'stride' value: [2, 1] }"));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 6, 2, 3));
}

TEST_F(ConfiguredSurgeryTest, FreezesAndUnfreezes) {
  ASSERT_OK(Apply("path: '*' freeze: true"));
  EXPECT_FALSE(Forward().requires_grad());
  ASSERT_OK(Apply("path: '1.0.bias' freeze: false"));
  EXPECT_TRUE(Forward().requires_grad());
}

TEST_F(ConfiguredSurgeryTest, AReplacementHasTheSameWidthsUnlessItSetsThem) {
  ASSERT_OK(Apply("path: '0' replace { [sconce.conv2d] { bias: false } }"));
  ASSERT_OK(
      Apply("path: '1.0' replace { [sconce.linear] { out_features: 7 } }"));
  EXPECT_THAT(StateDict(net_).names(),
              ElementsAre("0.weight", "1.0.weight", "1.0.bias"));
  EXPECT_THAT(StateDict(net_).at("0.weight").sizes(), ElementsAre(6, 2, 3, 3));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 6, 4, 7));
}

TEST_F(ConfiguredSurgeryTest, APatternReplacesTheOutermostMatches) {
  ASSERT_OK(Apply("path: '?*' replace { [sconce.identity] {} }"));
  EXPECT_TRUE(Forward().equal(at::ones({1, 2, 4, 4})));
}

TEST_F(ConfiguredSurgeryTest, RefusesABadConfig) {
  EXPECT_THAT(Apply("path: '0'"), FailsWith(HasSubstr("needs one of")));
  EXPECT_THAT(Apply("freeze: true"), FailsWith(HasSubstr("path")));
  EXPECT_THAT(Apply("path: '0' replace {}"),
              FailsWith(HasSubstr("sconce.identity")));
  EXPECT_THAT(Apply("path: '7' replace { [sconce.identity] {} }"),
              FailsWith(HasSubstr("0, 1, 1.0, 1.1")));
  EXPECT_THAT(Apply("path: '1.1' replace { [sconce.linear] {} }"),
              FailsWith("1.1: in_features must be set here"));
}

TEST_F(ConfiguredSurgeryTest, AProjectionInEitherLayoutGivesItsWidths) {
  using Layout = internal::transformer::Projection::Layout;
  Sequential net(
      std::make_shared<internal::transformer::Projection>(
          at::ones({2, 6}), at::Tensor(), Layout::kInputsFirst),
      std::make_shared<internal::transformer::Projection>(at::ones({3, 6})));
  ASSERT_OK(ApplySurgery(net, OrThrow(ParseConfig<SurgeryConfig>(
                                  "path: '?' replace { linear {} }"))));
  EXPECT_THAT(StateDict(net).at("0.weight").sizes(), ElementsAre(6, 2));
  EXPECT_THAT(net.forward(at::ones({1, 2})).sizes(), ElementsAre(1, 3));
}

}  // namespace
}  // namespace sconce::test
