// HTTP requests, through libcurl. Credentials go only to the host, port and
// scheme of the address that is given. Failures are Unavailable if the network
// caused them, and are thrown as StatusError unless they are returned.

#ifndef SCONCE_MODULES_PRETRAINED_HTTP_H_
#define SCONCE_MODULES_PRETRAINED_HTTP_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace sconce::internal {

// Returns the first of these environment variables that is not empty, or
// nothing.
std::string FirstVariable(std::initializer_list<const char*> names);

struct HttpHead {
  // `name` is in lower case. It returns nothing for a header that is absent.
  std::string Header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }

  std::int64_t status = 0;
  std::map<std::string, std::string> headers;
};

// It follows no redirect.
HttpHead Head(const std::string& url, const std::string& token);

struct Download {
  std::string url;
  std::string token;
  // It stands for the address in messages.
  std::string label;
  // It is 0 if it is not known.
  std::uint64_t size = 0;
  // The bar is shown only on a terminal.
  bool shows_progress = true;
};

// Adds to `path` what it lacks, and goes on after a broken connection for as
// long as that gains bytes.
void Get(const Download& download, const std::filesystem::path& path);

struct HttpRequest {
  std::string url;
  // It is posted. Without it, the request is a GET.
  std::string json;
  std::string token;
  // With both of these, the token is not sent.
  std::string user;
  std::string password;
  // These name PEM files: whom to trust, and the client's certificate and key.
  std::string authorities;
  std::string certificate;
  bool verifies = true;
  std::chrono::seconds timeout{20};
};

struct HttpReply {
  std::int64_t status = 0;
  std::string body;
};

// It follows no redirect, and gives up within a second of `cancelled`.
absl::StatusOr<HttpReply> Send(const HttpRequest& request,
                               const std::atomic<bool>& cancelled);

std::string EscapeForUrl(const std::string& text);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_HTTP_H_
