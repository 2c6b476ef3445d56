#include "sconce/modules/pretrained/hub.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/base/files.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/pretrained/http.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

bool IsOn(const std::string& value) {
  const std::string lower = absl::AsciiStrToLower(value);
  return lower == "1" || lower == "on" || lower == "yes" || lower == "true";
}

fs::path PathIn(std::initializer_list<const char*> variables,
                const fs::path& otherwise) {
  const std::string given = FirstVariable(variables);
  if (given.empty()) return otherwise;
  return given.starts_with("~/") ? FirstVariable({"HOME"}) + given.substr(1)
                                 : given;
}

fs::path Home() {
  return PathIn(
      {"HF_HOME"},
      PathIn({"XDG_CACHE_HOME"}, fs::path(FirstVariable({"HOME"})) / ".cache") /
          "huggingface");
}

std::string Endpoint() {
  const std::string given = FirstVariable({"HF_ENDPOINT"});
  return given.empty() ? "https://huggingface.co"
                       : std::string(absl::StripSuffix(given, "/"));
}

std::string SmallFile(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(
      ReadFile(LocalFileSystem(), path, 1 << 16).value_or("")));
}

std::string Token() {
  if (IsOn(FirstVariable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) return "";
  const std::string given(absl::StripAsciiWhitespace(
      FirstVariable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})));
  return given.empty() ? SmallFile(PathIn({"HF_TOKEN_PATH"}, Home() / "token"))
                       : given;
}

bool IsHex(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         std::ranges::all_of(text, absl::ascii_isxdigit);
}

// Names become parts of paths and of addresses.
void CheckName(const std::string& name, std::int64_t most_slashes) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_./", c);
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain) ||
      std::ranges::count(name, '/') > most_slashes ||
      absl::StrContains(name, "..") || name.starts_with('/') ||
      name.starts_with('.') || name.ends_with('/'))
    throw StatusError(absl::NotFoundError(absl::StrCat(
        "\"", name,
        "\" is neither a folder here nor a name that the hub could have")));
}

void Write(const fs::path& path, std::string_view bytes) {
  OrThrow(MakeFolders(LocalFileSystem(), path.parent_path()));
  OrThrow(WriteFileAtomically(LocalFileSystem(), path, bytes));
}

// The hub names a large file by its SHA-256, and another as git does.
bool HasChecksum(const fs::path& path, const std::string& etag) {
  const auto file = OrThrow(LocalFileSystem().OpenForReading(path));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(digest.get(),
                 etag.size() == kSha1Digits ? EVP_sha1() : EVP_sha256());
  std::string piece = absl::StrCat("blob ", file->size(), std::string(1, '\0'));
  if (etag.size() == kSha1Digits)
    EVP_DigestUpdate(digest.get(), piece.data(), piece.size());
  for (std::uint64_t offset = 0; offset < file->size();
       offset += piece.size()) {
    piece.resize(std::min<std::uint64_t>(file->size() - offset, 1 << 20));
    OrThrow(file->ReadAt(offset, piece));
    EVP_DigestUpdate(digest.get(), piece.data(), piece.size());
  }
  piece.resize(etag.size() / 2);
  EVP_DigestFinal(digest.get(), reinterpret_cast<unsigned char*>(piece.data()),
                  nullptr);
  return absl::BytesToHexString(piece) == etag;
}

// Holds the lock that huggingface_hub takes, until the result is destroyed.
auto Lock(const fs::path& path) {
  OrThrow(MakeFolders(LocalFileSystem(), path.parent_path()));
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
  if (file < 0 || flock(file, LOCK_EX) != 0)
    throw StatusError(absl::ErrnoToStatus(errno, path.string()));
  return absl::Cleanup([file] { close(file); });
}

}  // namespace

struct HubModel::Metadata {
  bool exists = false;
  std::string commit;
  std::string etag;
  std::uint64_t size = 0;
  std::string url;
};

HubModel::HubModel(std::string name, const std::string& revision)
    : name_(std::move(name)),
      commit_(revision),
      is_offline_(
          IsOn(FirstVariable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}))) {
  CheckName(name_, 1);
  CheckName(revision, 4);
  root_ = fs::absolute(PathIn({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"},
                              Home() / "hub")) /
          ("models--" + absl::StrReplaceAll(name_, {{"/", "--"}}));
  if (IsHex(revision, kSha1Digits)) return;
  const fs::path reference = root_ / "refs" / revision;
  commit_ = SmallFile(reference);
  if (is_offline_) {
    if (IsHex(commit_, kSha1Digits)) return;
    throw StatusError(absl::NotFoundError(
        absl::StrCat(name_, ": is not in ", root_.parent_path().string(),
                     ", and HF_HUB_OFFLINE is set")));
  }
  const absl::StatusOr<Metadata> asked =
      CatchAsStatus([&]() -> absl::StatusOr<Metadata> {
        return Ask(revision, "config.json");
      });
  if (absl::IsUnavailable(asked.status()) && IsHex(commit_, kSha1Digits)) {
    LOG(WARNING) << asked.status().message() << "; the cached copy is used";
    is_offline_ = true;
    return;
  }
  if (!OrThrow(asked).exists) {
    throw StatusError(
        absl::NotFoundError(absl::StrCat(name_,
                                         ": is no folder here, and the hub has "
                                         "no such model with a config.json at ",
                                         revision)));
  }
  if (std::exchange(commit_, asked->commit) == commit_) return;
  const auto lock = Lock(root_.parent_path() / ".locks" / root_.filename() /
                         (commit_ + ".lock"));
  Write(reference, commit_);
}

HubModel::Metadata HubModel::Ask(const std::string& revision,
                                 const std::string& file) const {
  Metadata metadata = {
      .url = absl::StrCat(Endpoint(), "/", name_, "/resolve/",
                          absl::StrReplaceAll(revision, {{"/", "%2F"}}), "/",
                          file)};
  HttpHead head = Head(metadata.url, Token());
  // A model that was renamed is on the same host. Any other redirect is to the
  // file itself.
  for (int hops = 0; hops < 5 && head.Header("location").starts_with('/') &&
                     head.Header("x-linked-etag").empty();
       ++hops)
    head = Head(
        metadata.url = Endpoint().substr(
                           0, Endpoint().find('/', Endpoint().find("//") + 2)) +
                       head.Header("location"),
        Token());
  if (head.status == 404) return metadata;
  if (head.status == 401 || head.status == 403) {
    throw StatusError(absl::PermissionDeniedError(absl::StrCat(
        name_, ": is no folder here, and the hub answers ", head.status,
        "; check the name, and for a private or gated model set HF_TOKEN")));
  }
  if (head.status >= 400)
    throw StatusError(absl::UnavailableError(
        absl::StrCat(name_, ": the hub answers ", head.status)));
  const bool is_linked = !head.Header("x-linked-etag").empty();
  metadata.exists = true;
  metadata.commit = head.Header("x-repo-commit");
  metadata.etag =
      absl::StrReplaceAll(head.Header(is_linked ? "x-linked-etag" : "etag"),
                          {{"W/", ""}, {"\"", ""}});
  if (!absl::SimpleAtoi(
          head.Header(head.status >= 300 ? "x-linked-size" : "content-length"),
          &metadata.size))
    metadata.size = 0;
  if (!IsHex(metadata.commit, kSha1Digits) ||
      !(IsHex(metadata.etag, kSha1Digits) ||
        IsHex(metadata.etag, kSha256Digits)))
    throw StatusError(absl::UnavailableError(absl::StrCat(
        name_, ": the answer for ", file,
        " lacks a commit or a checksum, so it is not from a hub")));
  return metadata;
}

bool HubModel::Fetch(const std::string& file) {
  CheckName(file, 0);
  const fs::path absent = root_ / ".no_exist" / commit_ / file;
  if (fs::exists(folder() / file)) return true;
  if (is_offline_ || fs::exists(absent)) return false;
  const Metadata metadata = Ask(commit_, file);
  const auto lock =
      Lock(root_.parent_path() / ".locks" / root_.filename() /
           ((metadata.exists ? metadata.etag : commit_) + ".lock"));
  if (!metadata.exists) {
    // A commit that does not exist gives the same answer, and must not be
    // remembered.
    if (file != "config.json") Write(absent, "");
    return false;
  }
  if (!fs::exists(root_ / "blobs" / metadata.etag)) Download(metadata, file);
  OrThrow(MakeFolders(LocalFileSystem(), folder()));
  if (fs::exists(folder() / file)) return true;
  fs::remove(folder() / file);
  fs::create_symlink(fs::path("../../blobs") / metadata.etag, folder() / file);
  return true;
}

void HubModel::Download(const Metadata& metadata,
                        const std::string& file) const {
  FileSystem& files = LocalFileSystem();
  const fs::path blob = root_ / "blobs" / metadata.etag;
  const fs::path partial = blob.string() + ".incomplete";
  OrThrow(MakeFolders(files, blob.parent_path()));
  const std::string label = absl::StrCat(name_, "/", file);
  const bool shows_progress =
      !IsOn(FirstVariable({"HF_HUB_DISABLE_PROGRESS_BARS"}));
  LOG_IF(INFO, metadata.size >= 1 << 23)
      << "Downloading " << label << " (" << (metadata.size >> 20) << " MiB)";
  // What an earlier download left may be damaged, so it gets a second try from
  // the start.
  for (bool is_resumed = fs::exists(partial);; is_resumed = false) {
    Get({.url = metadata.url,
         .token = Token(),
         .label = label,
         .size = metadata.size,
         .shows_progress = shows_progress},
        partial);
    if (HasChecksum(partial, metadata.etag)) break;
    OrThrow(files.Remove(partial));
    if (!is_resumed)
      throw StatusError(absl::DataLossError(
          label + ": the download does not match its checksum"));
  }
  OrThrow(files.Rename(partial, blob));
}

}  // namespace sconce::internal
