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

Curl Open(const std::string& url, const std::string& token) {
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    throw StatusError(absl::InvalidArgumentError(
        "the hub's token has a space or a character that no token has"));
  Curl curl(curl_easy_init(), curl_easy_cleanup);
  std::int64_t patience = 0;
  if (!absl::SimpleAtoi(FirstVariable({"HF_HUB_DOWNLOAD_TIMEOUT"}),
                        &patience) ||
      patience <= 0)
    patience = 30;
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
  const Curl curl = Open(url, token);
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
    const Curl curl = Open(download.url, download.token);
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

}  // namespace sconce::internal
