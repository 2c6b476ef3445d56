#include "sconce/modules/pretrained/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

using Curl = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

Curl Open(const std::string& url, const std::string& token,
          std::int64_t patience) {
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    throw StatusError(absl::InvalidArgumentError(
        "the token has a space or a character that no token has"));
  Curl curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "sconce");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, patience);
  // The library's own list of authorities is not in a package, and lacks those
  // that a site adds.
  for (const std::string& list :
       {FirstVariable(
            {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
        std::string("/etc/ssl/certs/ca-certificates.crt"),
        std::string("/etc/pki/tls/certs/ca-bundle.crt")}) {
    if (fs::exists(list) &&
        curl_easy_setopt(curl.get(), CURLOPT_CAINFO, list.c_str()) == CURLE_OK)
      break;
  }
  if (token.empty()) return curl;
  curl_easy_setopt(curl.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl.get(), CURLOPT_XOAUTH2_BEARER, token.c_str());
  return curl;
}

std::int64_t HubPatience() {
  std::int64_t seconds = 0;
  const bool is_set =
      absl::SimpleAtoi(FirstVariable({"HF_HUB_DOWNLOAD_TIMEOUT"}), &seconds);
  return is_set && seconds > 0 ? seconds : 30;
}

std::size_t TakeBody(char* bytes, std::size_t /*one*/, std::size_t count,
                     void* body) {
  constexpr std::size_t kMostBytes = 64 << 20;
  return static_cast<std::string*>(body)->append(bytes, count).size() >
                 kMostBytes
             ? 0
             : count;
}

int IsCancelled(void* flag, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return *static_cast<const std::atomic<bool>*>(flag) ? 1 : 0;
}

struct Transfer {
  static std::size_t Take(char* bytes, std::size_t /*one*/, std::size_t count,
                          void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    const std::uint64_t size = transfer.download.size;
    const std::uint64_t before =
        std::exchange(transfer.done, transfer.done + count);
    transfer.status = size > 0 && transfer.done > size
                          ? absl::DataLossError(transfer.download.label +
                                                ": is longer than the hub said")
                          : transfer.file->Append({bytes, count});
    if (transfer.draws && transfer.status.ok() &&
        100 * before / size != 100 * transfer.done / size) {
      const std::uint64_t filled = 30 * transfer.done / size;
      std::cerr << "\r\x1b[K[" << std::string(filled, '#')
                << std::string(30 - filled, ' ') << "] "
                << 100 * transfer.done / size << "%" << std::flush;
    }
    return transfer.status.ok() ? count : 0;
  }

  const Download& download;
  std::unique_ptr<WritableFile> file;
  std::uint64_t done = 0;
  bool draws = false;
  absl::Status status;
};

}  // namespace

std::string FirstVariable(std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    if (const char* const value = std::getenv(name);
        value != nullptr && *value != 0)
      return value;
  }
  return "";
}

HttpHead Head(const std::string& url, const std::string& token) {
  const Curl curl = Open(url, token, HubPatience());
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, 1L);
  if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK)
    throw StatusError(absl::UnavailableError(
        absl::StrCat("the hub cannot be reached: ", curl_easy_strerror(code))));
  HttpHead head;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &head.status);
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl.get(), CURLH_HEADER, -1, header)) !=
       nullptr;)
    head.headers[absl::AsciiStrToLower(header->name)] = header->value;
  return head;
}

void Get(const Download& download, const fs::path& path) {
  FileSystem& files = LocalFileSystem();
  for (bool has_restarted = false;;) {
    Transfer transfer = {.download = download,
                         .file = OrThrow(files.OpenForAppending(path)),
                         .done = fs::file_size(path),
                         .draws = download.shows_progress &&
                                  download.size >= 1 << 23 &&
                                  isatty(STDERR_FILENO) != 0};
    const std::uint64_t start = transfer.done;
    if (start > 0 && start >= download.size) return;
    const Curl curl = Open(download.url, download.token, HubPatience());
    curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl.get(), CURLOPT_RESUME_FROM_LARGE,
                     static_cast<curl_off_t>(start));
    curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, Transfer::Take);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &transfer);
    const CURLcode code = curl_easy_perform(curl.get());
    if (transfer.draws) std::cerr << "\r\x1b[K" << std::flush;
    OrThrow(transfer.status);
    OrThrow(transfer.file->Sync());
    if (code == CURLE_OK) return;
    // This server cannot start within a file.
    if (code == CURLE_RANGE_ERROR && !std::exchange(has_restarted, true)) {
      OrThrow(files.Remove(path));
    } else if (transfer.done == start) {
      throw StatusError(absl::UnavailableError(
          absl::StrCat(download.label, ": ", curl_easy_strerror(code),
                       "; the same command goes on from here")));
    }
  }
}

absl::StatusOr<HttpReply> Send(const HttpRequest& request,
                               const std::atomic<bool>& cancelled) {
  const bool logs_in = !request.user.empty() && !request.password.empty();
  const std::int64_t seconds = request.timeout.count();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"),
      curl_slist_free_all);
  const Curl owned = Open(request.url, logs_in ? "" : request.token, seconds);
  CURL* const curl = owned.get();
  if (logs_in) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password.c_str());
  }
  if (!request.authorities.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, request.authorities.c_str());
  if (!request.certificate.empty())
    curl_easy_setopt(curl, CURLOPT_SSLCERT, request.certificate.c_str());
  if (!request.verifies) {
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (!request.json.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.json.c_str());
  }
  HttpReply reply;
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, TakeBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, IsCancelled);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &cancelled);
  // Without it, giving up would wait for a name server that does not answer.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    return absl::UnavailableError(cancelled ? "the server took too long"
                                            : curl_easy_strerror(code));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

std::string EscapeForUrl(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.c_str(), 0), curl_free);
  return escaped.get();
}

}  // namespace sconce::internal
