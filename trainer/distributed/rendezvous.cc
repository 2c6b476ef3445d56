#include "sconce/trainer/distributed/rendezvous.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <map>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"

namespace sconce::internal {
namespace {

using Clock = std::chrono::steady_clock;
using StorePointer = c10::intrusive_ptr<c10d::Store>;

constexpr char kLoopback[] = "127.0.0.1";

// A datagram socket is routed when it connects, and sends nothing.
std::string AddressTowards(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  TORCH_CHECK(error == 0, "cannot find rank 0's machine, \"", host,
              "\": ", gai_strerror(error));
  const absl::Cleanup free_list = [found] { freeaddrinfo(found); };
  // By family, so that every rank prefers IPv4.
  std::map<int, std::string> addresses;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const int probe = socket(one->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sockaddr_storage storage = {};
    auto* const own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof(storage);
    std::array<char, NI_MAXHOST> text = {};
    if (connect(probe, one->ai_addr, one->ai_addrlen) == 0 &&
        getsockname(probe, own, &length) == 0 &&
        getnameinfo(own, length, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.emplace(one->ai_family, text.data());
    }
    close(probe);
  }
  TORCH_CHECK(!addresses.empty(), "there is no route to rank 0's machine, \"",
              host, "\"");
  return addresses.begin()->second;
}

std::string HostName() {
  std::array<char, NI_MAXHOST> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Debian resolves a machine's own name to 127.0.1.1, though other machines
// reach it by that name. Any other way to name loopback can only mean one
// machine.
bool MeetsOnLoopback(const RankPlace& place) {
  if (place.local_size == place.size) return true;
  if (place.host.empty()) return false;
  const auto first_label = [](const std::string& name) {
    return absl::AsciiStrToLower(name.substr(0, name.find('.')));
  };
  const std::string label = first_label(place.host);
  if (label != "localhost" && label == first_label(HostName())) return false;
  const std::string own = AddressTowards(place.host, place.port);
  return own.starts_with("127.") || own.starts_with("::ffff:127.") ||
         own == "::1";
}

std::string OwnAddress(const RankPlace& place) {
  return place.host.empty() ? HostName()
                            : AddressTowards(place.host, place.port);
}

// TCPStore would listen on every interface.
int BindToLoopback(int port) {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  const sockaddr_in address = {.sin_family = AF_INET,
                               .sin_port = htons(port),
                               .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(listener, reinterpret_cast<const sockaddr*>(&address),
           sizeof(address)) == 0) {
    return listener;
  }
  const absl::Status error = absl::ErrnoToStatus(
      errno, absl::StrCat("set another MASTER_PORT than ", port));
  close(listener);
  throw StatusError(error);
}

StorePointer Connect(const RankPlace& place,
                     std::chrono::milliseconds timeout) {
  if (!place.store_file.empty())
    return c10::make_intrusive<c10d::FileStore>(place.store_file, place.size);
  const bool on_loopback =
      !place.launcher_hosts_store && MeetsOnLoopback(place);
  c10d::TCPStoreOptions options = {
      .port = static_cast<std::uint16_t>(place.port),
      .isServer = !place.launcher_hosts_store && place.rank == 0,
      .waitWorkers = false,
      .timeout = timeout};
  if (options.isServer && on_loopback)
    options.masterListenFd = BindToLoopback(place.port);
  return c10::make_intrusive<c10d::TCPStore>(
      on_loopback ? kLoopback : place.host, options);
}

// It lasts as long as the process, since the others may already be waiting in
// it for a next run.
StorePointer SharedStore(const RankPlace& place,
                         std::chrono::milliseconds timeout) {
  static auto* const kStores = new std::map<std::string, StorePointer>();
  const std::string where = place.store_file.empty()
                                ? absl::StrCat(place.host, ":", place.port)
                                : place.store_file;
  StorePointer& kept = (*kStores)[where];
  if (!kept) {
    InContext("the ranks cannot meet at " + where,
              [&] { kept = Connect(place, timeout); });
  }
  kept->setTimeout(timeout);
  return kept;
}

std::string NewToken() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random()), "-", absl::Hex(random()), "-",
                      absl::Hex(random()));
}

// False once the deadline has passed.
bool Pause(Clock::time_point deadline) {
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return Clock::now() < deadline;
}

// A launcher reuses its store after a restart, and its count of restarts
// differs between machines. So each rank leaves a new token, and rank 0 gives
// the attempt's name to every token that it finds; an old one's goes unread.
std::string NameTheAttempt(c10d::Store& store, int size,
                           Clock::time_point deadline) {
  std::string attempt = "sconce/attempt/" + NewToken();
  std::set<int> missing;
  for (int rank = 1; rank < size; ++rank) missing.insert(rank);
  std::set<std::string> answered;
  const auto has_come = [&](int rank) {
    const std::string question = absl::StrCat("sconce/token/", rank);
    if (!store.check({question})) return false;
    const std::string token = store.get_to_str(question);
    if (answered.insert(token).second)
      store.set("sconce/answer/" + token, attempt);
    return store.check({absl::StrCat(attempt, "/came/", rank)});
  };
  while (std::erase_if(missing, has_come), !missing.empty()) {
    TORCH_CHECK(Pause(deadline), "rank ", absl::StrJoin(missing, ", "),
                " did not start within trainer.rank_timeout_seconds");
  }
  return attempt;
}

std::string AskForTheAttempt(c10d::Store& store, int rank,
                             Clock::time_point deadline) {
  const std::string token = NewToken();
  store.set(absl::StrCat("sconce/token/", rank), token);
  while (!store.check({"sconce/answer/" + token})) {
    TORCH_CHECK(Pause(deadline),
                "rank 0 did not start within trainer.rank_timeout_seconds");
  }
  std::string attempt = store.get_to_str("sconce/answer/" + token);
  store.set(absl::StrCat(attempt, "/came/", rank), token);
  return attempt;
}

}  // namespace

Meeting Meet(const RankPlace& place, std::chrono::milliseconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  const bool on_loopback = MeetsOnLoopback(place);
  const std::string address = on_loopback ? kLoopback : OwnAddress(place);
  const StorePointer store = SharedStore(place, timeout);
  const std::string attempt =
      place.rank == 0 ? NameTheAttempt(*store, place.size, deadline)
                      : AskForTheAttempt(*store, place.rank, deadline);
  return {c10::make_intrusive<c10d::PrefixStore>(attempt, store), address,
          on_loopback};
}

}  // namespace sconce::internal
