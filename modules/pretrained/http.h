// The two requests that a download needs, through libcurl. A token goes only to
// the host, port and scheme of the address that is given. Failures are thrown
// as StatusError, and are Unavailable if the network caused them.

#ifndef SCONCE_MODULES_PRETRAINED_HTTP_H_
#define SCONCE_MODULES_PRETRAINED_HTTP_H_

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>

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

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_HTTP_H_
