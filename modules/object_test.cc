#include "sconce/modules/object.h"

#include <torch/torch.h>

#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;

class Sampler : public Object, public Configurable<GridConfig> {
 public:
  using Object::AddObject;

  Sampler() : Configurable(GridConfig()) {}

  at::Tensor table = at::ones({2});
  std::function<void()> on_init = [] {};

 private:
  void OnInit() override {
    table = TensorTo(table);
    on_init();
  }
};

TEST(ObjectTest, StartsOnTheCpuInFloat32WithItsConfig) {
  const Sampler sampler;
  EXPECT_EQ(sampler.device(), at::kCPU);
  EXPECT_EQ(sampler.dtype(), at::kFloat);
  EXPECT_EQ(sampler.config().fill(), 1);
}

TEST(ObjectTest, InitReachesHeldObjectsFirst) {
  Sampler outer;
  const auto inner = outer.AddObject("inner", std::make_shared<Sampler>());
  std::vector<std::string> order;
  outer.on_init = [&] { order.emplace_back("outer"); };
  inner->on_init = [&] { order.emplace_back("inner"); };
  outer.Init(at::kMeta, at::kDouble);
  EXPECT_THAT(order, ElementsAre("inner", "outer"));
  EXPECT_EQ(inner->device(), at::kMeta);
  EXPECT_TRUE(inner->table.is_meta());
  EXPECT_EQ(inner->table.scalar_type(), at::kDouble);
}

TEST(ObjectTest, InitNeedsAFloatingType) {
  EXPECT_THAT([] { Object().Init(at::kCPU, at::kInt); },
              ThrowsWith("floating"));
}

TEST(ObjectTest, TensorToCastsFloatsKeepsComplexAndOnlyMovesTheRest) {
  struct Case {
    at::ScalarType dtype, from, to;
  };
  for (const auto [dtype, from, to] :
       std::vector<Case>{{at::kDouble, at::kFloat, at::kDouble},
                         {at::kBFloat16, at::kDouble, at::kBFloat16},
                         {at::kDouble, at::kComplexFloat, at::kComplexDouble},
                         {at::kFloat, at::kComplexDouble, at::kComplexFloat},
                         {at::kBFloat16, at::kComplexFloat, at::kComplexFloat},
                         {at::kDouble, at::kLong, at::kLong},
                         {at::kDouble, at::kBool, at::kBool}}) {
    Object object;
    object.Init(at::kMeta, dtype);
    const at::Tensor placed = object.TensorTo(at::ones({2}, from));
    EXPECT_TRUE(placed.is_meta());
    EXPECT_EQ(placed.scalar_type(), to);
  }
}

TEST(ObjectTest, TensorToLeavesWhatIsInPlaceMetaOrUndefined) {
  for (const at::Tensor& tensor :
       {at::ones({2}), at::empty({2}, at::kMeta), at::Tensor()}) {
    EXPECT_TRUE(Object().TensorTo(tensor).is_same(tensor));
  }
}

}  // namespace
}  // namespace sconce::test
