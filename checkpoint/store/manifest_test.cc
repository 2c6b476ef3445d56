#include "sconce/checkpoint/store/manifest.h"

#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kBody = R"({
  "format": "sconce-checkpoint",
  "version": 1,
  "step": 120,
  "epoch": 3,
  "score": 0.25,
  "files": [
    {"name": "model.safetensors", "size": 5000000000, "crc32c": "00c0ffee"},
    {"name": "state.safetensors", "size": 16, "crc32c": "ffffffff"}
  ],
)";

CheckpointInfo Example() {
  return {
      .step = 120,
      .epoch = 3,
      .score = 0.25,
      .parts = {{"model", 5'000'000'000, 0xc0ffee}, {"state", 16, 0xffffffff}}};
}

absl::StatusOr<CheckpointInfo> ParseEdited(std::string_view from,
                                           std::string_view to) {
  return ParseManifest(SealManifest(absl::StrReplaceAll(kBody, {{from, to}})));
}

TEST(ManifestTest, KeepsTheTextOfVersionOne) {
  const std::string text = absl::StrCat(
      kBody, R"(  "self": {"size": 260, "crc32c": "020be37b"})", "\n}\n");
  EXPECT_EQ(PrintManifest(Example()), text);
  const auto info = ParseManifest(text);
  ASSERT_OK(info);
  EXPECT_EQ(info->step, 120);
  EXPECT_EQ(info->epoch, 3);
  EXPECT_EQ(info->score, 0.25);
  EXPECT_EQ(info->parts, Example().parts);
}

TEST(ManifestTest, KeepsEveryScore) {
  using Limits = std::numeric_limits<double>;
  const auto round_trip = [](std::optional<double> score) {
    return ParseManifest(PrintManifest({.score = score})).value().score;
  };
  for (const double score :
       {0.1 + 0.2, 3.0, Limits::denorm_min(), Limits::max(), Limits::infinity(),
        -Limits::infinity()}) {
    EXPECT_EQ(round_trip(score), score);
  }
  EXPECT_TRUE(std::isnan(round_trip(Limits::quiet_NaN()).value()));
  EXPECT_EQ(round_trip(std::nullopt), std::nullopt);
}

TEST(ManifestTest, EveryFlippedBitAndTruncationIsDamage) {
  const std::string text = PrintManifest(Example());
  for (std::size_t i = 0; i < text.size(); ++i) {
    EXPECT_TRUE(absl::IsDataLoss(ParseManifest(text.substr(0, i)).status()));
    for (int bit = 0; bit < 8; ++bit) {
      std::string changed = text;
      changed[i] ^= 1 << bit;
      EXPECT_TRUE(absl::IsDataLoss(ParseManifest(changed).status())) << changed;
      EXPECT_TRUE(ResemblesManifest(changed));
    }
  }
  EXPECT_TRUE(absl::IsDataLoss(ParseManifest(text + " ").status()));
}

TEST(ManifestTest, ANewerVersionIsNotDamageWhateverItsFields) {
  const auto info = ParseManifest(
      SealManifest(R"({"format": "sconce-checkpoint", "version": 3,)"));
  EXPECT_TRUE(absl::IsUnimplemented(info.status()));
  EXPECT_THAT(info, FailsWith(HasSubstr("format version 3")));
}

TEST(ManifestTest, IgnoresUnknownFieldsHoweverDeep) {
  EXPECT_OK(ParseEdited(R"("step")",
                        absl::StrCat(R"("more": )", std::string(200'000, '['),
                                     std::string(200'000, ']'), R"(,"step")")));
}

TEST(ManifestTest, NamesWhatContradictsTheFormat) {
  const struct {
    const char* from;
    const char* to;
    const char* message;
  } cases[] = {
      {"model.safetensors", "../x", "\"../x\", which is not PART"},
      {"model.", "../x.", "\"../x\" cannot name a part"},
      {"model.", "/x.", "cannot name a part"},
      {"model.", "a\\u0000b.", "cannot name a part"},
      {"model.", ".", "cannot name a part"},
      {"model.", "state.", "listed twice"},
      {"120", "-1", "\"step\""},
      {"120", "1.5", "\"step\""},
      {"120", "9223372036854775808", "\"step\""},
      {"\"epoch\"", "\"era\"", "\"epoch\" is missing"},
      {"0.25", "\"good\"", "\"score\""},
      {"0.25", "1e999", "not a JSON object"},
      {"16", "\"16\"", "\"size\""},
      {"00c0ffee", "0xc0ffee", "\"crc32c\""},
      {"\"files\": [", "\"files\": 1, \"x\": [", "\"files\""},
      {"\"files\": [", "\"files\": [1,", "not PART"},
      {"\"version\": 1", "\"version\": 0", "\"version\""},
      {"sconce-", "other-", "\"format\""},
  };
  for (const auto& [from, to, message] : cases) {
    const auto info = ParseEdited(from, to);
    EXPECT_TRUE(absl::IsDataLoss(info.status())) << to;
    EXPECT_THAT(info, FailsWith(HasSubstr(message)));
  }
}

TEST(ManifestTest, TheLargestFitsTheLimit) {
  CheckpointInfo info;
  for (int i = 0; i < 4096; ++i) {
    info.parts.push_back({absl::StrCat(std::string(96, 'x'), i),
                          std::numeric_limits<std::int64_t>::max()});
  }
  ASSERT_OK(CheckManifest(info));
  EXPECT_LE(PrintManifest(info).size(), kMaxManifestBytes);
  info.parts.push_back({"more"});
  EXPECT_THAT(CheckManifest(info), FailsWith(HasSubstr("limit of 4096")));
}

}  // namespace
}  // namespace sconce
