#include "sconce/base/tensor_dict.h"

#include "gmock/gmock.h"
#include "torch/torch.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(TensorDictTest, KeepsInsertionOrderWhenATensorIsReplaced) {
  TensorDict dict = {{"b", torch::ones(1)}, {"a", torch::ones(2)}};
  dict.Set("b", torch::ones(3));
  EXPECT_THAT(dict.names(), ElementsAre("b", "a"));
  EXPECT_EQ(dict.at("b").numel(), 3);
}

TEST(TensorDictTest, FindsEveryEntryAtEverySize) {
  TensorDict dict;
  for (int size = 1; size <= 40; ++size) {
    dict.Set(std::to_string(size), torch::ones(size));
    for (int i = 1; i <= size; ++i) {
      EXPECT_EQ(dict.at(std::to_string(i)).numel(), i);
    }
    EXPECT_EQ(dict.Find("0"), nullptr);
  }
}

TEST(TensorDictTest, AnUnknownNameListsTheKnownOnes) {
  const TensorDict dict = {{"input", torch::ones(1)}};
  EXPECT_THAT([&] { dict.at("image"); },
              ThrowsMessage<std::out_of_range>(HasSubstr("[input]")));
}

TEST(TensorDictTest, UnderUndoesMerge) {
  TensorDict dict = {{"other", torch::ones(1)}};
  dict.Merge({{"weight", torch::ones(1)}}, "encoder.");
  EXPECT_THAT(dict.names(), ElementsAre("other", "encoder.weight"));
  EXPECT_THAT(dict.Under("encoder.").names(), ElementsAre("weight"));
}

}  // namespace
}  // namespace sconce
