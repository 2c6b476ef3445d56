#include "sconce/trainer/logging/mlflow_client.h"

#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"

namespace sconce::internal {

using Json = nlohmann::json;

MlflowClient::MlflowClient()
    : common_{
          .url = FirstVariable({"MLFLOW_TRACKING_URI"}),
          .token = FirstVariable({"MLFLOW_TRACKING_TOKEN"}),
          .user = FirstVariable({"MLFLOW_TRACKING_USERNAME"}),
          .password = FirstVariable({"MLFLOW_TRACKING_PASSWORD"}),
          .authorities = FirstVariable({"MLFLOW_TRACKING_SERVER_CERT_PATH"}),
          .certificate = FirstVariable({"MLFLOW_TRACKING_CLIENT_CERT_PATH"})} {
  if (!common_.url.starts_with("http://") &&
      !common_.url.starts_with("https://")) {
    throw StatusError(absl::InvalidArgumentError(
        "set MLFLOW_TRACKING_URI to a server's http:// or https:// address"));
  }
  common_.url =
      absl::StrCat(absl::StripSuffix(common_.url, "/"), "/api/2.0/mlflow/");
  bool insecure = false;
  common_.verifies =
      !absl::SimpleAtob(FirstVariable({"MLFLOW_TRACKING_INSECURE_TLS"}),
                        &insecure) ||
      !insecure;
  if (int seconds = 0;
      absl::SimpleAtoi(FirstVariable({"MLFLOW_HTTP_REQUEST_TIMEOUT"}),
                       &seconds) &&
      seconds > 0)
    common_.timeout = std::chrono::seconds(seconds);
}

absl::StatusOr<Json> MlflowClient::Call(
    std::string_view method, const Json& body,
    const std::atomic<bool>& cancelled) const {
  HttpRequest request = common_;
  request.url += method;
  if (!body.is_null())
    request.json = body.dump(-1, ' ', false, Json::error_handler_t::replace);
  ABSL_ASSIGN_OR_RETURN(const HttpReply reply, Send(request, cancelled));
  Json answer = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (reply.status == 200 && answer.is_object()) return answer;
  const std::string what =
      absl::StrCat(method.substr(0, method.find('?')), " was answered with ",
                   reply.status == 200 ? "something other than JSON"
                                       : absl::StrCat("HTTP ", reply.status));
  const auto is = [&](const char* code) {
    return answer.contains("error_code") && answer["error_code"] == code;
  };
  if (is("RESOURCE_DOES_NOT_EXIST")) return absl::NotFoundError(what);
  if (is("RESOURCE_ALREADY_EXISTS")) return absl::AlreadyExistsError(what);
  if (reply.status == 408 || reply.status == 429 || reply.status >= 500)
    return absl::UnavailableError(what);
  if (reply.status == 401 || reply.status == 403) {
    return absl::PermissionDeniedError(
        what +
        "; check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and "
        "MLFLOW_TRACKING_PASSWORD");
  }
  return absl::InvalidArgumentError(what);
}

std::string MlflowKey(std::string_view name) {
  constexpr std::size_t kLongest = 250;
  std::string key;
  // A key must be a normal path, so no part is empty or starts with a dot.
  const auto starts_part = [&] { return key.empty() || key.back() == '/'; };
  for (const char c : name) {
    if (c == ']') continue;
    if (starts_part() && absl::StrContains("/.[", c)) key += '_';
    if (c == '[') {
      key += '.';
    } else if (absl::ascii_isalnum(c) || absl::StrContains("/._- ", c)) {
      key += c;
    } else {
      absl::StrAppendFormat(&key, "_%02x", static_cast<unsigned char>(c));
    }
  }
  if (key.size() >= kLongest) key.resize(kLongest - 1);
  return starts_part() ? key + '_' : key;
}

}  // namespace sconce::internal
