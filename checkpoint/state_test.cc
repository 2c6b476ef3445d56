#include "sconce/checkpoint/state.h"

#include <ATen/ATen.h>

#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/checkpoint.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TensorFile ThroughDisk(const StateRegistry& state) {
  const auto folder = NewTestFolder() / "one";
  OrThrow(WriteCheckpoint(LocalFileSystem(), folder,
                          {.parts = {{"state", OrThrow(state.Capture())}}}));
  return OrThrow(ReadCheckpoint(LocalFileSystem(), folder)).parts.at("state");
}

template <typename From, typename To>
absl::Status Transfer(From from, To& to) {
  StateRegistry source;
  source.Add("x", &from);
  StateRegistry target;
  target.Add("x", &to);
  return target.Restore(ThroughDisk(source)).status();
}

template <typename T>
T RoundTrip(T value, T restored = T()) {
  EXPECT_OK(Transfer(std::move(value), restored));
  return restored;
}

template <typename T>
void ExpectRoundTrip(const T& value, const T& before = T()) {
  EXPECT_EQ(RoundTrip(value, before), value);
}

TEST(StateTest, KeepsPlainValues) {
  ExpectRoundTrip(true);
  ExpectRoundTrip(std::int8_t{-128});
  ExpectRoundTrip(std::numeric_limits<std::int64_t>::min());
  ExpectRoundTrip(std::numeric_limits<std::uint64_t>::max());
  ExpectRoundTrip(std::string("a\0\xff", 3));
  ExpectRoundTrip<std::string>("", "before");
  ExpectRoundTrip(std::vector<bool>{true, false, true});
  ExpectRoundTrip<std::vector<int>>({}, {1});
  ExpectRoundTrip(std::vector<std::string>{"", "\xfe", "c"});
  ExpectRoundTrip(std::vector<std::vector<double>>{{}, {0.1, 0.2}});
  ExpectRoundTrip<std::optional<double>>(0.5);
  ExpectRoundTrip<std::optional<double>>(std::nullopt, 0.5);
}

TEST(StateTest, KeepsEveryBitOfAFloatingNumber) {
  for (const std::uint64_t bits :
       {0x7ff8000000000123ULL, 0xfff0000000000000ULL, 1ULL << 63, 1ULL}) {
    EXPECT_EQ(
        std::bit_cast<std::uint64_t>(RoundTrip(std::bit_cast<double>(bits))),
        bits);
  }
  for (const std::uint32_t bits : {0x7fa00001U, 0x7f800000U, 1U << 31, 1U}) {
    EXPECT_EQ(
        std::bit_cast<std::uint32_t>(RoundTrip(std::bit_cast<float>(bits))),
        bits);
  }
}

TEST(StateTest, KeepsRandomGenerators) {
  std::mt19937 narrow(5);
  narrow.discard(1000);
  ExpectRoundTrip(narrow);
  std::mt19937_64 wide(6);
  wide.discard(7);
  ExpectRoundTrip(wide);
  EXPECT_THAT(Transfer(narrow, wide), FailsWith(HasSubstr("random generator")));
  EXPECT_THAT(Transfer(wide, narrow), FailsWith(HasSubstr("random generator")));
}

TEST(StateTest, ATensorMayChangeShapeOrBeUndefined) {
  const at::Tensor saved = at::arange(6).view({2, 3});
  EXPECT_TRUE(RoundTrip(saved).equal(saved));
  EXPECT_TRUE(RoundTrip(saved, at::zeros({1})).equal(saved));
  EXPECT_FALSE(RoundTrip(at::Tensor(), saved).defined());

  const TensorDict dict =
      RoundTrip(TensorDict{{"z]", saved}, {"hole", {}}, {"", saved[0]}},
                TensorDict{{"old", saved}});
  EXPECT_THAT(dict.names(), ElementsAre("z]", "hole", ""));
  EXPECT_TRUE(dict.at("z]").equal(saved));
  EXPECT_FALSE(dict.at("hole").defined());
  EXPECT_TRUE(RoundTrip(TensorDict(), dict).empty());
}

TEST(StateTest, ATensorGoesToTheDeviceAndStridesOfTheOneItReplaces) {
  EXPECT_TRUE(RoundTrip(at::ones({3}), at::empty({1}, at::kMeta)).is_meta());
  const auto list = RoundTrip<std::vector<at::Tensor>>(
      {at::ones({1}), at::ones({2})}, {at::empty({1}, at::kMeta)});
  EXPECT_TRUE(list.at(1).is_meta());
  EXPECT_THAT(RoundTrip(at::ones({3, 2}), at::zeros({2, 3}).t()).strides(),
              ElementsAre(1, 3));
}

TEST(StateTest, RestoringWritesToNoSharedMemory) {
  const at::Tensor data = at::zeros({2, 2});
  EXPECT_TRUE(RoundTrip(at::ones({2}), data[0]).equal(at::ones({2})));
  EXPECT_FALSE(data.any().item<bool>());
}

TEST(StateTest, ATrainedTensorKeepsItsIdentity) {
  const at::Tensor held = at::zeros({2}).requires_grad_();
  const at::Tensor saved = at::ones({2}, at::kDouble);
  EXPECT_TRUE(RoundTrip(saved, held).is_same(held));
  EXPECT_TRUE(held.requires_grad() && held.equal(at::ones({2})));
  EXPECT_EQ(held.scalar_type(), at::kFloat);
  EXPECT_TRUE(RoundTrip<TensorDict>({{"a", saved}}, {{"a", held}})
                  .at("a")
                  .is_same(held));
  EXPECT_TRUE(
      RoundTrip<std::vector<at::Tensor>>({saved}, {held})[0].is_same(held));
}

// It can be neither copied nor made from nothing.
struct Die {
  explicit Die(int count) : sides(std::make_unique<int>(count)) {}
  std::unique_ptr<int> sides;
};

const bool kDieRegistered = RegisterStateConverters<Die>(
    [](const Die& die) { return *die.sides; },
    [](int sides) -> absl::StatusOr<Die> {
      if (sides < 2) return absl::InvalidArgumentError("too few sides");
      return Die(sides);
    });

TEST(StateTest, ConvertersMakeAnyTypeState) {
  EXPECT_EQ(*RoundTrip(Die(6), Die(2)).sides, 6);
  std::vector<Die> dice;
  dice.emplace_back(20);
  EXPECT_EQ(*RoundTrip(std::move(dice)).at(0).sides, 20);
  Die die(4);
  EXPECT_THAT(Transfer(1, die), FailsWith("state \"x\": too few sides"));
  EXPECT_EQ(*die.sides, 4);
}

TEST(StateTest, MistakesInAddingAreErrors) {
  struct Stranger {};
  Stranger stranger;
  int number = 0;
  const auto error_of = [&](const char* name, auto* variable) {
    StateRegistry state;
    state.Add("a/b", &number);
    state.Scope("a").Add(name, variable);
    EXPECT_EQ(state.Capture().status(), state.status());
    EXPECT_EQ(state.Restore({}).status(), state.status());
    return state.status();
  };
  EXPECT_THAT(error_of("b", &number), FailsWith("state \"a/b\": added twice"));
  EXPECT_THAT(error_of("", &number), FailsWith(HasSubstr("empty")));
  EXPECT_THAT(error_of("c[0]", &number), FailsWith(HasSubstr("'['")));
  EXPECT_THAT(error_of("c", static_cast<int*>(nullptr)),
              FailsWith(HasSubstr("null")));
  EXPECT_THAT(error_of("c", &stranger),
              FailsWith(HasSubstr("Stranger needs RegisterStateConverters")));
}

TEST(StateTest, ScopesKeepEqualNamesApart) {
  int outer = 1;
  int inner = 2;
  StateRegistry state;
  state.Add("n", &outer);
  StateRegistry scope = state.Scope("callbacks").Scope("stop");
  scope.Add("n", &inner);
  EXPECT_THAT(state.Capture().value().tensors.names(),
              ElementsAre("callbacks/stop/n", "n"));
  const TensorFile own = scope.Capture().value();
  outer = inner = 0;
  ASSERT_OK(scope.Restore(own));
  EXPECT_EQ(inner, 2);
  EXPECT_EQ(outer, 0);
}

TEST(StateTest, StrictRefusesWhatLenientReports) {
  int saved = 1;
  std::vector<std::string> unknown = {"x", "y"};
  StateRegistry source;
  source.Add("both", &saved);
  source.Add("unknown", &unknown);
  const TensorFile file = ThroughDisk(source);

  int both = 0;
  int absent = 0;
  StateRegistry target;
  target.Add("both", &both);
  target.Add("absent", &absent);
  EXPECT_THAT(target.Restore(file),
              FailsWith(AllOf(HasSubstr("lacks absent"),
                              HasSubstr("has the unknown unknown"))));
  EXPECT_EQ(both, 0);
  const LoadReport report = target.Restore(file, Strictness::kLenient).value();
  EXPECT_THAT(report.loaded, ElementsAre("both"));
  EXPECT_THAT(report.skipped, ElementsAre("unknown"));
  EXPECT_THAT(report.missed, ElementsAre("absent"));
  EXPECT_EQ(both, 1);
}

TEST(StateTest, NamesAValueOfAnotherType) {
  std::uint8_t small = 0;
  EXPECT_THAT(Transfer(300, small), FailsWith(HasSubstr("300 does not fit")));
  EXPECT_THAT(Transfer(0.5, small),
              FailsWith(HasSubstr("0-dimensional Double")));
  TensorDict dict;
  EXPECT_THAT(Transfer(std::vector<std::string>(), dict),
              FailsWith(HasSubstr("expected a dict, but found list")));
}

TEST(StateTest, RefusesNotesThatContradictTheFile) {
  std::vector<TensorDict> list;
  StateRegistry state;
  state.Add("x", &list);
  EXPECT_THAT(state.Restore({.metadata = {{"state:x", "list 99999999999999"}}}),
              FailsWith(HasSubstr("\"x[0]\": expected a dict")));
  for (const char* note : {"dict [1]", "dict {", "dict [\"absent\"]"}) {
    EXPECT_THAT(state.Restore({.metadata = {{"state:x", "list 1"},
                                            {"state:x[0]", note}}}),
                FailsWith(HasSubstr("x[0]")));
  }
}

TEST(StateTest, AFailedRestoreChangesNothing) {
  int pointed = 1;
  at::Tensor set_in_place = at::ones({2});
  int picky = 1;
  StateRegistry state;
  state.Add("a", &pointed);
  state.Add(
      "b", [&] { return set_in_place; },
      [&](const at::Tensor& value) { set_in_place.copy_(value); });
  state.Add(
      "c", [&] { return picky; },
      [&](int value) {
        if (value < 0) return absl::InvalidArgumentError("negative");
        picky = value;
        return absl::OkStatus();
      });
  const auto restore = [&](const at::Tensor& c) {
    return state.Restore({.tensors = {{"a", at::full({}, 2, at::kLong)},
                                      {"b", at::full({2}, 2.0)},
                                      {"c", c}}});
  };
  for (const at::Tensor& bad : {at::ones({3}), at::full({}, -1, at::kLong)}) {
    EXPECT_THAT(restore(bad), FailsWith(HasSubstr("state \"c\"")));
    EXPECT_EQ(pointed, 1);
    EXPECT_TRUE(set_in_place.equal(at::ones({2})));
  }
  ASSERT_OK(restore(at::full({}, 2, at::kLong)));
  EXPECT_EQ(pointed, 2);
  EXPECT_TRUE(set_in_place.equal(at::full({2}, 2.0)));
  EXPECT_EQ(picky, 2);
}

}  // namespace
}  // namespace sconce
