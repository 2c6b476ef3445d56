#include "sconce/checkpoint/formats/assign.h"

#include <cmath>
#include <string>
#include <string_view>

#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

at::Tensor Ones() { return at::ones({2}); }
at::Tensor Zeros() { return at::zeros({2}); }

// Puts a good entry first, which must stay unloaded.
void ExpectRefused(const TensorDict& from, const TensorDict& to,
                   Strictness strictness, std::string_view cause) {
  TensorDict sources = {{"good", Ones()}};
  TensorDict targets = {{"good", Zeros()}};
  sources.Merge(from);
  targets.Merge(to);
  EXPECT_THAT(AssignTensors(sources, targets, strictness),
              FailsWith(HasSubstr(cause)));
  EXPECT_TRUE(targets.at("good").equal(Zeros())) << cause;
}

TEST(AssignTest, CopiesInPlaceAndKeepsTheTargetsTypeAndStrides) {
  const at::Tensor source = at::arange(6, at::kHalf).view({2, 3});
  const at::Tensor target = at::zeros({3, 2}).t().requires_grad_();
  const void* memory = target.const_data_ptr();
  const auto report = AssignTensors({{"w", source}}, {{"w", target}});
  ASSERT_OK(report);
  EXPECT_THAT(report->loaded, ElementsAre("w"));
  EXPECT_TRUE(target.equal(source.to(at::kFloat)));
  EXPECT_EQ(target.const_data_ptr(), memory);
  EXPECT_THAT(target.strides(), ElementsAre(1, 2));
  EXPECT_TRUE(target.is_leaf());
}

TEST(AssignTest, StrictChecksEveryNameBeforeAnyChange) {
  ExpectRefused({{"a", Ones()}}, {{"b", Zeros()}}, Strictness::kStrict,
                R"(missing "b"; unexpected "a")");
  ExpectRefused({{"a", at::zeros({0})}}, {{"a", Zeros()}}, Strictness::kStrict,
                "has the shape [0]");
  ExpectRefused({{"a", {}}}, {{"a", Zeros()}}, Strictness::kStrict,
                "\"a\" is undefined");
}

TEST(AssignTest, AMisfitIsRefusedAtAnyStrictnessBeforeAnyChange) {
  for (const auto strictness : {Strictness::kStrict, Strictness::kLenient}) {
    const auto expect = [&](const at::Tensor& source, const at::Tensor& target,
                            std::string_view cause) {
      ExpectRefused({{"w", source}}, {{"w", target}}, strictness, cause);
    };
    // `copy_` would broadcast this.
    expect(at::ones({1}), Zeros(), "\"w\" has the shape [1] where [2] is");
    expect(Ones(), Zeros().to(at::kLong), "is float32 where int64 is needed");
    expect(Ones().to(at::kComplexFloat), Zeros(), "is complex64 where");
    expect(Ones(), at::zeros({1}).expand({2}), "expanded tensor");
    expect(Ones().to_sparse(), Zeros(), "not dense");
    expect(Ones(), Zeros().to(at::kMeta), "meta device");
  }
}

TEST(AssignTest, ALongListOfFaultsIsCutShort) {
  TensorDict wide;
  TensorDict narrow;
  for (int i = 0; i < 10; ++i) {
    wide.Set(std::to_string(i), at::ones({3}));
    narrow.Set(std::to_string(i), Zeros());
  }
  ExpectRefused(wide, narrow, Strictness::kStrict, "7 more do not fit");
  ExpectRefused({}, narrow, Strictness::kStrict, "\"3\" and 6 more");
}

TEST(AssignTest, LenientReportsWhatItLoadedSkippedAndMissed) {
  const TensorDict to = {{"a", Zeros()},
                         {"absent", Zeros()},
                         {"empty", Zeros()},
                         {"undefined", Zeros()}};
  const auto report = AssignTensors({{"unknown", Ones()},
                                     {"empty", at::zeros({0})},
                                     {"undefined", {}},
                                     {"a", Ones()}},
                                    to, Strictness::kLenient);
  ASSERT_OK(report);
  EXPECT_THAT(report->loaded, ElementsAre("a"));
  EXPECT_THAT(report->skipped, ElementsAre("unknown", "empty", "undefined"));
  EXPECT_THAT(report->missed, ElementsAre("absent", "empty", "undefined"));
  for (const auto& [name, tensor] : to) {
    EXPECT_TRUE(tensor.equal(name == "a" ? Ones() : Zeros())) << name;
  }
}

TEST(AssignTest, ATiedWeightLoadsUnderEitherNameOrBoth) {
  for (const TensorDict& from :
       {TensorDict{{"embed", Ones()}}, TensorDict{{"head", Ones()}},
        TensorDict{{"embed", Ones()}, {"head", Ones().to(at::kHalf)}}}) {
    const at::Tensor tied = Zeros();
    const auto report =
        AssignTensors(from, {{"embed", tied}, {"head", tied.detach()}});
    ASSERT_OK(report);
    EXPECT_THAT(report->loaded, ElementsAre("embed", "head"));
    EXPECT_THAT(report->missed, IsEmpty());
    EXPECT_TRUE(tied.equal(Ones()));
  }
}

TEST(AssignTest, TiedWeightsMustAgreeAndNanAgreesWithItself) {
  const at::Tensor tied = Zeros();
  const TensorDict to = {{"a", tied}, {"b", tied}};
  ExpectRefused({{"a", Ones()}, {"b", Ones() * 2}}, to, Strictness::kLenient,
                R"("a" and "b" are tied, but were given different values)");
  EXPECT_TRUE(tied.equal(Zeros()));
  const at::Tensor nan = at::full({2}, NAN);
  EXPECT_OK(AssignTensors({{"a", nan}, {"b", nan.clone()}}, to));
}

TEST(AssignTest, PartsOfOneStorageAreNotTied) {
  const at::Tensor flat = at::zeros({2, 2});
  ExpectRefused({{"a", Ones()}}, {{"a", flat[0]}, {"b", flat[1]}},
                Strictness::kStrict, "missing \"b\"");
}

TEST(AssignTest, SwapsTensorsThatAreBothSourceAndTarget) {
  const at::Tensor a = Ones();
  const at::Tensor b = Zeros();
  ASSERT_OK(AssignTensors({{"a", b}, {"b", a}}, {{"a", a}, {"b", b}}));
  EXPECT_TRUE(a.equal(Zeros()));
  EXPECT_TRUE(b.equal(Ones()));
}

TEST(AssignTest, GivesBackAChildNamedModule) {
  for (const char* name : {"w", "module.w"}) {
    const TensorDict to = {{"module.w", Zeros()}};
    ASSERT_OK(AssignTensors({{name, Ones()}}, to));
    EXPECT_TRUE(to.at("module.w").equal(Ones()));
  }
}

TEST(AssignTest, NamesTheModuleThatHoldsWhatIsMissing) {
  const TensorDict to = {{"fc.weight", at::zeros({2})},
                         {"fc.bias", at::zeros({2})}};
  TensorDict from = {{"loss.weight", at::ones({2})}};
  EXPECT_THAT(AssignTensors(from, to).status().message(),
              ::testing::Not(::testing::HasSubstr("PATH")));
  from.Merge(to, "model.");
  EXPECT_THAT(AssignTensors(from, to).status().message(),
              ::testing::HasSubstr("so name it as \"PATH:model\""));
}

}  // namespace
}  // namespace sconce
