#include "sconce/registry/zoo.h"

#include <torch/torch.h>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

int builds = 0;

// Its module takes two tensors, and its output is a pair.
ZooEntry Bilinear(std::string name, ZooAttributes attributes = {}) {
  return MakeZooEntry(
      std::move(name),
      [] {
        ++builds;
        return torch::nn::Bilinear(2, 3, 4);
      },
      [] {
        return TensorDict{{"a", at::ones({5, 2})}, {"b", at::ones({5, 3})}};
      },
      [](auto& model, const TensorDict& batch) {
        return std::pair(model.forward(batch.at("a"), batch.at("b")), 7);
      },
      [](const auto& pair) { return TensorDict{{"y", pair.first}}; },
      [](const TensorDict& batch, const TensorDict& outputs) {
        return batch.at("a").sum() * outputs.at("y").numel();
      },
      std::move(attributes));
}
SCONCE_ZOO_ENTRY(Bilinear("pair_plain"));
SCONCE_ZOO_ENTRY(Bilinear("pair_branching", {.has_control_flow = true}));
SCONCE_ZOO_ENTRY(Bilinear("deep", {.has_stochastic_depth_prob = true}));

TEST(ZooTest, BuildsOnlyWhenAskedAndRunsAnyModule) {
  const Zoo part = OrThrow(Zoo::Global().Containing("plain"));
  const ZooEntry& entry = *OrThrow(part.Find("pair_plain"));
  EXPECT_EQ(builds, 0);
  const auto model = entry.build();
  EXPECT_EQ(std::exchange(builds, 0), 1);
  const TensorDict batch = entry.make_batch();
  const TensorDict outputs = entry.transform(entry.forward(*model, batch));
  EXPECT_THAT(outputs.at("y").sizes(), ElementsAre(5, 4));
  EXPECT_EQ(entry.loss(*model, batch, outputs).item<float>(), 200);
  EXPECT_THAT(part.Find("deep"), FailsWith(HasSubstr("\"deep\"")));
}

TEST(ZooTest, SubRegistriesAreNeverEmpty) {
  const Zoo pairs = OrThrow(Zoo::Global().Containing("pair"));
  EXPECT_THAT(pairs.names(), ElementsAre("pair_branching", "pair_plain"));
  EXPECT_THAT(OrThrow(pairs.Where(&ZooAttributes::has_control_flow)).names(),
              ElementsAre("pair_branching"));
  EXPECT_THAT(pairs.Containing("deep"), FailsWith(HasSubstr("\"deep\"")));
  EXPECT_THAT(pairs.Where(&ZooAttributes::has_stochastic_depth_prob),
              FailsWith(HasSubstr("attributes")));
}

TEST(ZooTest, RefusesDuplicateAndIncompleteEntriesAndRemembers) {
  Zoo zoo = Zoo::Global();
  EXPECT_OK(zoo.status());
  EXPECT_THAT(zoo.Add(Bilinear("deep")),
              FailsWith(HasSubstr("two zoo entries")));
  EXPECT_THAT(zoo.Add(Bilinear("")), FailsWith(HasSubstr("needs a name")));
  EXPECT_THAT(zoo.Add({.name = "bare"}), FailsWith(HasSubstr("needs build")));
  EXPECT_OK(zoo.Add(Bilinear("new")));
  EXPECT_THAT(zoo.status(), FailsWith(HasSubstr("two zoo entries")));
  EXPECT_TRUE(OrThrow(zoo.Find("deep"))->attributes.has_stochastic_depth_prob);
}

}  // namespace
}  // namespace sconce
