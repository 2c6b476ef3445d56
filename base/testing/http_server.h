#ifndef SCONCE_BASE_TESTING_HTTP_SERVER_H_
#define SCONCE_BASE_TESTING_HTTP_SERVER_H_

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace sconce {

// Answers one request on each connection, on a loopback address.
class HttpServer {
 public:
  // `answer` gets a whole request, and returns all that follows "HTTP/1.1 ".
  HttpServer(const char* host,
             std::function<std::string(const std::string&)> answer);
  ~HttpServer();

  std::vector<std::string> TakeRequests();

  std::string url;

 private:
  int socket_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace sconce

#endif  // SCONCE_BASE_TESTING_HTTP_SERVER_H_
