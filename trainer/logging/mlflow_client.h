#ifndef SCONCE_TRAINER_LOGGING_MLFLOW_CLIENT_H_
#define SCONCE_TRAINER_LOGGING_MLFLOW_CLIENT_H_

#include <atomic>
#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/modules/pretrained/http.h"

namespace sconce::internal {

// Makes the calls of MLflow's REST interface. No error holds the address or the
// server's own words, since either could hold a credential.
class MlflowClient {
 public:
  // It reads MLflow's environment variables, and throws if they are not usable.
  MlflowClient();

  // Posts `body`, or makes a GET if that is null. An error is Unavailable if
  // another try may succeed. Setting `cancelled` ends the call within a second.
  absl::StatusOr<nlohmann::json> Call(std::string_view method,
                                      const nlohmann::json& body,
                                      const std::atomic<bool>& cancelled) const;

  std::chrono::seconds timeout() const { return common_.timeout; }

 private:
  HttpRequest common_;
};

// Returns a name that the server takes, such as "taps.0.path" for
// "taps[0].path".
std::string MlflowKey(std::string_view name);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_MLFLOW_CLIENT_H_
