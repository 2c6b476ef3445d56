#include "sconce/modules/pretrained/hub.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/base/testing/http_server.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const std::string kCommit(40, 'c');
// These are git's hash of "{}", and the SHA-256 of "abc".
constexpr char kSmallEtag[] = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
constexpr char kLargeEtag[] =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

class HubTest : public testing::Test {
 public:
  HubTest() {
    for (const char* const name :
         {"HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"})
      unsetenv(name);
    setenv("no_proxy", "*", 1);
    setenv("HF_HOME", home.c_str(), 1);
    setenv("HF_ENDPOINT", hub.url.c_str(), 1);
    WriteTestFile(home / "token", "secret\n");
  }

  std::string AnswerAsHub(const std::string& request) const {
    const std::string common =
        "\r\nConnection: close\r\nX-Repo-Commit: " + kCommit;
    if (absl::StrContains(request, " /old/net/resolve/main/"))
      return "307 Moved\r\nLocation: /org/net/resolve/main/config.json\r\n\r\n";
    if (!absl::StrContains(request, " /org/net/")) return "401 No\r\n\r\n";
    if (absl::StrContains(request, "/config.json"))
      return absl::StrCat("200 OK", common, "\r\nETag: W/\"", kSmallEtag,
                          "\"\r\nContent-Length: 2\r\n\r\n",
                          request.starts_with("GET") ? "{}" : "");
    if (absl::StrContains(request, "/evil"))
      return "200 OK" + common + "\r\nETag: ../../x\r\n\r\n";
    if (!absl::StrContains(request, "/weights")) return "404 No\r\n\r\n";
    return absl::StrCat(
        "302 Found", common, "\r\nX-Linked-Etag: \"", kLargeEtag,
        "\"\r\nX-Linked-Size: 3\r\nContent-Length: 0\r\nLocation: ",
        storage.url, "/blob\r\n\r\n");
  }

  std::filesystem::path home = NewTestFolder();
  std::filesystem::path root = home / "hub/models--org--net";
  std::string tail = "bc";
  // It breaks off a download from the start after one byte.
  HttpServer storage{"127.0.0.2", [this](const std::string& request) {
                       return absl::StrContains(request, "bytes=1-")
                                  ? "206 Part\r\nContent-Range: bytes "
                                    "1-2/3\r\nContent-Length: 2\r\n\r\n" +
                                        tail
                                  : "200 OK\r\nContent-Length: 3\r\n\r\na";
                     }};
  HttpServer hub{"127.0.0.1", [this](const std::string& request) {
                   return AnswerAsHub(request);
                 }};
};

TEST_F(HubTest, FillsTheSharedCacheResumesAndKeepsTheTokenFromOtherHosts) {
  HubModel model("org/net", "main");
  EXPECT_EQ(ReadTestFile(root / "refs/main"), kCommit);
  EXPECT_TRUE(model.Fetch("config.json"));
  EXPECT_TRUE(model.Fetch("weights"));
  EXPECT_FALSE(model.Fetch("absent"));
  EXPECT_EQ(ReadTestFile(root / "snapshots" / kCommit / "weights"), "abc");
  EXPECT_EQ(std::filesystem::read_symlink(model.folder() / "config.json"),
            absl::StrCat("../../blobs/", kSmallEtag));
  EXPECT_THAT(hub.TakeRequests(),
              Each(HasSubstr("Authorization: Bearer secret\r\n")));
  EXPECT_THAT(storage.TakeRequests(), AllOf(Contains(HasSubstr("bytes=1-")),
                                            Each(Not(HasSubstr("secret")))));

  HubModel pinned("org/net", kCommit);
  EXPECT_TRUE(pinned.Fetch("weights"));
  EXPECT_FALSE(pinned.Fetch("absent"));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_EQ(HubModel("org/net", "main").commit(), kCommit);
  EXPECT_THAT(CatchAsStatus([] { HubModel("org/other", "main"); }),
              FailsWith(HasSubstr("HF_HUB_OFFLINE")));
  EXPECT_THAT(hub.TakeRequests(), IsEmpty());
}

TEST_F(HubTest, ADamagedDownloadIsNotKept) {
  tail = "xx";
  HubModel model("org/net", "main");
  EXPECT_THAT(CatchAsStatus([&] { model.Fetch("weights"); }),
              FailsWith(HasSubstr("checksum")));
  EXPECT_TRUE(std::filesystem::is_empty(root / "blobs"));
  EXPECT_THAT(CatchAsStatus([&] { model.Fetch("evil"); }),
              FailsWith(HasSubstr("not from a hub")));
  EXPECT_THAT(CatchAsStatus([&] { model.Fetch("../weights"); }),
              FailsWith(HasSubstr("neither")));
}

TEST_F(HubTest, FollowsARenameAndExplainsARefusal) {
  EXPECT_EQ(HubModel("old/net", "main").commit(), kCommit);
  EXPECT_THAT(
      CatchAsStatus([] { HubModel("org/gated", "main"); }),
      FailsWith(AllOf(HasSubstr("HF_TOKEN"), Not(HasSubstr("secret")))));
}

TEST_F(HubTest, TakesTheCacheWhenTheHubIsDown) {
  HubModel("org/net", "main").Fetch("config.json");
  const HttpServer down("127.0.0.1", [](const std::string& /*request*/) {
    return "503 Down\r\n\r\n";
  });
  setenv("HF_ENDPOINT", down.url.c_str(), 1);
  EXPECT_TRUE(HubModel("org/net", "main").Fetch("config.json"));
}

}  // namespace
}  // namespace sconce::internal
