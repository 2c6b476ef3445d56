#include "sconce/base/testing/http_server.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

std::string ReadRequest(int client) {
  constexpr std::string_view kLength = "Content-Length: ";
  std::string head;
  for (char c = 0; !head.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;)
    head += c;
  const std::size_t at = head.find(kLength);
  if (at == std::string::npos) return head;
  std::string body(std::stoul(head.substr(at + kLength.size())), ' ');
  recv(client, body.data(), body.size(), MSG_WAITALL);
  return head + body;
}

}  // namespace

HttpServer::HttpServer(const char* host,
                       std::function<std::string(const std::string&)> answer)
    : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr(host)}};
  socklen_t size = sizeof(address);
  EXPECT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&address), size), 0);
  listen(socket_, 4);
  getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
  url = absl::StrCat("http://", host, ":", ntohs(address.sin_port));
  thread_ = std::thread([this, answer = std::move(answer)] {
    for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0;
         close(client)) {
      const std::string request = ReadRequest(client);
      const std::scoped_lock lock(mutex_);
      const std::string reply =
          "HTTP/1.1 " + answer(requests_.emplace_back(request));
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  });
}

HttpServer::~HttpServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::vector<std::string> HttpServer::TakeRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

}  // namespace sconce
