#include "sconce/checkpoint/store/snapshot.h"

#include <ATen/ATen.h>

#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

TensorDict Take(SnapshotBuffer& buffer, const TensorDict& tensors) {
  return buffer.Take({.parts = {{"p", {.tensors = tensors}}}})
      .value()
      .parts["p"]
      .tensors;
}

TEST(SnapshotTest, CopiesEveryKindOfView) {
  const at::Tensor square = at::rand({5, 5});
  const at::Tensor complex = at::rand({3}, at::kComplexFloat);
  const TensorDict live = {
      {"square", square},
      {"transposed", square.t()},
      {"row", square[2]},
      {"pages", at::rand({1'300'001})},
      {"empty", at::rand({0, 2})},
      {"odd", at::rand({3}) > 0.5},
      {"more_pages", at::rand({600'001}, at::kDouble)},
      {"expanded", at::rand({1}).expand({4})},
      {"complex", complex},
      {"conjugate", complex.conj()},
      {"channels_last",
       at::rand({2, 3, 4, 4}).contiguous(at::MemoryFormat::ChannelsLast)},
      {"trained", at::rand({2, 2}).t().requires_grad_()}};
  SnapshotBuffer buffer;
  const TensorDict copy = Take(buffer, live);
  ASSERT_EQ(copy.names(), live.names());
  for (const auto& [name, tensor] : copy) {
    EXPECT_TRUE(tensor.equal(live.at(name))) << name;
    EXPECT_TRUE(tensor.is_contiguous() && !tensor.requires_grad()) << name;
    EXPECT_FALSE(tensor.is_alias_of(live.at(name))) << name;
  }
}

TEST(SnapshotTest, CopiesATiedTensorOnce) {
  const at::Tensor tied = at::rand({4});
  SnapshotBuffer buffer;
  const TensorDict copy = Take(buffer, {{"a", tied}, {"b", tied.detach()}});
  EXPECT_EQ(copy.at("a").data_ptr(), copy.at("b").data_ptr());
}

TEST(SnapshotTest, KeepsItsMemoryUntilItIsOutgrown) {
  SnapshotBuffer buffer;
  EXPECT_TRUE(Take(buffer, {}).empty());
  const void* first = Take(buffer, {{"a", at::rand({10})}}).at("a").data_ptr();
  EXPECT_EQ(Take(buffer, {{"b", at::rand({99})}}).at("b").data_ptr(), first);
  const at::Tensor large = at::rand({1'000'000});
  EXPECT_TRUE(Take(buffer, {{"c", large}}).at("c").equal(large));
}

TEST(SnapshotTest, NamesATensorThatHasNoDenseValues) {
  SnapshotBuffer buffer;
  for (const at::Tensor& tensor :
       {at::Tensor(), at::empty({2}, at::kMeta), at::eye(2).to_sparse()}) {
    EXPECT_THAT(buffer.Take({.parts = {{"p", {.tensors = {{"odd", tensor}}}}}}),
                FailsWith(HasSubstr("\"odd\" of the part \"p\"")));
  }
}

}  // namespace
}  // namespace sconce
