#include "sconce/tools/smoke_cli/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal::smoke {
namespace {

// One end for the parent, and one for the child.
using Ends = std::array<int, 2>;

int Checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

Ends Connect() {
  Ends ends = {};
  Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
          "socketpair");
  return ends;
}

void Flush() {
  std::cout.flush();
  std::fflush(nullptr);
}

// The child dies with its parent, and never returns to the caller.
pid_t Fork(absl::FunctionRef<void()> work) {
  Flush();
  const pid_t child = Checked(fork(), "fork");
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  [&]() noexcept { work(); }();
  Flush();
  _exit(0);
}

void SendLine(int socket, const std::string& text) {
  const std::string line = text + '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const auto sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

// Adds what has come to `text`, waiting if nothing has. False at the end.
bool Receive(int socket, std::string& text) {
  std::array<char, 1 << 14> buffer;
  const auto count = read(socket, buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

// The other side must wait for an answer before it sends another line.
std::optional<std::string> ReceiveLine(int socket) {
  std::string line;
  while (!line.ends_with('\n')) {
    if (!Receive(socket, line)) return std::nullopt;
  }
  line.pop_back();
  return line;
}

std::string LastWholeLine(std::string text) {
  const std::size_t end = text.rfind('\n');
  text.resize(end == std::string::npos ? 0 : end);
  return text.substr(text.rfind('\n') + 1);
}

std::string Fault(int status) {
  if (WIFSIGNALED(status)) {
    return absl::StrCat("crashed: ", strsignal(WTERMSIG(status)));
  }
  return status == 0 ? ""
                     : absl::StrCat("exited with status ", WEXITSTATUS(status));
}

// Follows one child: what it tells, what it prints, and its end.
class Watch {
 public:
  Watch(pid_t child, int messages, int output)
      : child_(child),
        sources_{{{.fd = messages, .events = POLLIN},
                  {.fd = output, .events = POLLIN}}} {}

  // False if the child still runs after `limit`.
  bool Await(absl::Duration limit) {
    const auto start = std::chrono::steady_clock::now();
    while (waitpid(child_, &status_, WNOHANG) == 0) {
      if (absl::FromChrono(std::chrono::steady_clock::now() - start) > limit) {
        return false;
      }
      Collect(/*milliseconds=*/2);
    }
    // Not to the end, since a grandchild may hold the sockets open.
    for (int i = 0; i < 64 && Collect(0); ++i) {
    }
    return true;
  }

  ChildEnd End() const {
    return {LastWholeLine(texts_[0]), texts_[1], Fault(status_)};
  }

 private:
  bool Collect(int milliseconds) {
    constexpr std::size_t kOutputKept = 2000;
    if (poll(sources_.data(), sources_.size(), milliseconds) <= 0) return false;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      pollfd& source = sources_[i];
      if (source.revents != 0 && !Receive(source.fd, texts_[i])) source.fd = -1;
    }
    std::string& output = texts_[1];
    if (output.size() > kOutputKept)
      output.erase(0, output.size() - kOutputKept);
    return true;
  }

  pid_t child_;
  std::array<pollfd, 2> sources_;
  std::array<std::string, 2> texts_;
  int status_ = 0;
};

}  // namespace

ChildEnd RunInChild(absl::FunctionRef<void(const Tell&)> work,
                    absl::Duration limit) {
  // If this is inherited as ignored, a child's status is lost.
  std::signal(SIGCHLD, SIG_DFL);
  const Ends messages = Connect();
  const Ends output = Connect();
  const absl::Cleanup close_all = [&] {
    for (const int end : {messages[0], messages[1], output[0], output[1]}) {
      close(end);
    }
  };
  const pid_t child = Fork([&] {
    dup2(output[1], STDOUT_FILENO);
    dup2(output[1], STDERR_FILENO);
    work([&](const std::string& line) { SendLine(messages[1], line); });
  });
  Watch watch(child, messages[0], output[0]);
  if (watch.Await(limit)) return watch.End();
  kill(child, SIGKILL);
  // A child stuck in a driver may never go.
  watch.Await(absl::Seconds(5));
  ChildEnd end = watch.End();
  end.fault = "timed out after " + absl::FormatDuration(limit);
  return end;
}

ForkServer::ForkServer(
    absl::FunctionRef<std::string(const std::string&)> answer) {
  const Ends ends = Connect();
  server_ = Fork([&] {
    close(ends[0]);
    while (const auto request = ReceiveLine(ends[1])) {
      SendLine(ends[1], answer(*request));
    }
  });
  close(ends[1]);
  socket_ = ends[0];
}

ForkServer::~ForkServer() {
  shutdown(socket_, SHUT_RDWR);
  close(socket_);
  waitpid(server_, nullptr, 0);
}

std::string ForkServer::Ask(const std::string& request) const {
  SendLine(socket_, request);
  std::optional<std::string> answer = ReceiveLine(socket_);
  if (!answer) throw std::runtime_error("the process that runs entries died");
  return *std::move(answer);
}

}  // namespace sconce::internal::smoke
