#include "sconce/trainer/distributed/ranks.h"

#include <ATen/ATen.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/collectives.h"
#include "sconce/trainer/distributed/failure_diagnosis.h"
#include "sconce/trainer/distributed/rendezvous.h"

namespace sconce::internal {
namespace {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;
using WorkPointer = c10::intrusive_ptr<c10d::Work>;

// Gloo's socket thread spins on a lock that the sender holds. With a rank on
// every core it would wake up on the sender's, and spin for a whole time slice.
// So it is started under the policy whose threads never preempt others.
template <typename Start>
auto StartYielding(const Start& start) {
  return std::async(std::launch::async,
                    [&] {
                      const sched_param priority = {};
                      if (sched_getscheduler(0) == SCHED_OTHER)
                        sched_setscheduler(0, SCHED_BATCH, &priority);
                      return start();
                    })
      .get();
}

BackendPointer NewGloo(const Meeting& meeting, const RankPlace& place,
                       std::chrono::milliseconds timeout) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(timeout);
  const char* const names =
      meeting.on_loopback ? nullptr : std::getenv("GLOO_SOCKET_IFNAME");
  for (const std::string_view name : absl::StrSplit(
           absl::NullSafeStringView(names), ',', absl::SkipEmpty())) {
    options->devices.push_back(StartYielding(
        [&] { return Gloo::createDeviceForInterface(std::string(name)); }));
  }
  if (options->devices.empty())
    options->devices.push_back(StartYielding(
        [&] { return Gloo::createDeviceForHostname(meeting.address); }));
  return c10::make_intrusive<Gloo>(meeting.store, place.rank, place.size,
                                   options);
}

// A core that goes to sleep takes longer to wake than most messages take.
void YieldAWhileFor(c10d::Work& work) {
  const auto until =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
  while (!work.isCompleted() && std::chrono::steady_clock::now() < until)
    std::this_thread::yield();
}

// Every rank's tensor, as rows. It takes one round of messages, and Gloo's
// allreduce at least four.
std::pair<at::Tensor, WorkPointer> StartExchange(c10d::Backend& backend,
                                                 const at::Tensor& own) {
  at::Tensor copies = own.detach().view({1, -1}).repeat({backend.getSize(), 1});
  at::Tensor all = at::empty_like(copies);
  std::vector<std::int64_t> even;
  return {all, backend.alltoall_base(all, copies, even, even)};
}

// The other rank's tensor, of two. That is as many bytes as Gloo's allreduce
// sends, in one round.
std::pair<at::Tensor, WorkPointer> StartSwap(c10d::Backend& backend,
                                             at::Tensor own) {
  at::Tensor other = at::empty_like(own);
  std::vector<std::int64_t> sizes(2, own.numel());
  sizes[backend.getRank()] = 0;
  // Gloo moves from both.
  std::vector<std::int64_t> same_sizes = sizes;
  return {other, backend.alltoall_base(other, own, sizes, same_sizes)};
}

// A copy, since a message may outlive the call that gave up on it.
at::Tensor TensorOf(std::string_view bytes, std::int64_t size) {
  at::Tensor tensor = at::zeros({size}, at::kByte);
  bytes.copy(static_cast<char*>(tensor.mutable_data_ptr()), size);
  return tensor;
}

std::string BytesOf(const at::Tensor& tensor, std::int64_t size) {
  return {static_cast<const char*>(tensor.const_data_ptr()),
          static_cast<std::size_t>(size)};
}

}  // namespace

class Ranks::Connections {
 public:
  Connections(const RankPlace& place, std::chrono::milliseconds timeout)
      : place_(place), timeout_(timeout), meeting_(Meet(place, timeout)) {
    if (meeting_.on_loopback) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/1);
  }

  // NCCL would otherwise warn, and abort its communicators.
  ~Connections() {
    for (const auto& [key, backend] : backends_) {
      if (key.second == at::kCPU || !backend) continue;
      c10d::Backend& group = *backend;
      CatchAsStatus([&group] { group.shutdown(); }).IgnoreError();
    }
  }

  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;

  c10d::Backend& Open(Channel channel, at::Device device) {
    OrThrow(failure_);
    BackendPointer& backend = backends_[{channel, device.type()}];
    if (backend) return *backend;
    const Meeting own = {
        c10::make_intrusive<c10d::PrefixStore>(
            absl::StrCat(channel, "/", c10::DeviceTypeName(device.type())),
            meeting_.store),
        meeting_.address, meeting_.on_loopback};
    if (device.is_cpu()) {
      Guard([&] { backend = NewGloo(own, place_, timeout_); });
    } else {
      backend = NewDeviceBackend(device, own.store, place_.rank, place_.size,
                                 timeout_);
    }
    return *backend;
  }

  c10d::Backend& host() { return Open(Channel::kGeneral, at::kCPU); }

  // Only a lost rank's neighbours see its connections close.
  void Finish(const WorkPointer& work, at::Device device = at::kCPU) {
    constexpr std::chrono::milliseconds kBetweenLooks(200);
    OrThrow(failure_);
    if (device.is_cpu()) YieldAWhileFor(*work);
    while (device.is_cpu() &&
           !CatchAsStatus([&] { work->wait(kBetweenLooks); }).ok() &&
           !work->isCompleted()) {
      if (!watch_.HasBegun(meeting_.store)) continue;
      throw StatusError(Fail({FailureReport::Kind::kLostContact,
                              absl::UnavailableError("another rank gave up")}));
    }
    Guard([&] { work->wait(); });
  }

  absl::Status Fail(const FailureReport& own) {
    if (!failure_.ok()) return failure_;
    failure_ = DiagnoseFailure(meeting_.store, place_, own);
    // Closing tells the others, but first waits for what is under way.
    std::thread([closing = std::exchange(backends_, {})] {}).detach();
    return failure_;
  }

 private:
  void Guard(absl::FunctionRef<void()> talk) {
    const absl::Status error = CatchAsStatus(talk);
    if (error.ok()) return;
    const bool timed_out =
        absl::StrContainsIgnoreCase(error.message(), "timed out") ||
        absl::StrContainsIgnoreCase(error.message(), "timeout");
    throw StatusError(Fail({timed_out ? FailureReport::Kind::kTimeout
                                      : FailureReport::Kind::kLostContact,
                            error}));
  }

  RankPlace place_;
  std::chrono::milliseconds timeout_;
  Meeting meeting_;
  std::map<std::pair<Channel, at::DeviceType>, BackendPointer> backends_;
  FailureWatch watch_;
  absl::Status failure_;
};

Ranks::Ranks(const RankPlace& place, std::chrono::milliseconds timeout)
    : place_(place),
      connections_(std::make_unique<Connections>(place, timeout)) {
  Open(Channel::kGeneral, at::kCPU);
}

Ranks::~Ranks() = default;

void Ranks::Open(Channel channel, at::Device device) {
  const bool is_nccl = !device.is_cpu();
  connections_->Open(channel, device);
  // NCCL connects at its first message.
  if (is_nccl) StartSum(at::zeros({1}, device), channel)();
}

Ranks::Wait Ranks::StartSum(const at::Tensor& tensor, Channel channel) {
  std::vector<at::Tensor> tensors = {
      tensor.is_complex() ? at::view_as_real(tensor) : tensor};
  const at::Device device = tensor.device();
  c10d::Backend& backend = connections_->Open(channel, device);
  // Larger ones gain nothing that is worth a second copy's memory.
  constexpr std::size_t kMostSwappedBytes = 1 << 22;
  if (device.is_cpu() && size() == 2 && tensor.nbytes() <= kMostSwappedBytes) {
    const at::Tensor own = tensors.front().detach().view(-1);
    return [this, own, swap = StartSwap(backend, own)] {
      connections_->Finish(swap.second);
      own.add_(swap.first);
    };
  }
  constexpr std::size_t kMostExchangedBytes = 1 << 16;
  if (device.is_cpu() && tensor.nbytes() * size() <= kMostExchangedBytes) {
    return [this, own = tensors.front(),
            exchange = StartExchange(backend, tensors.front())] {
      connections_->Finish(exchange.second);
      at::Tensor flat = own.detach().view(-1);
      at::sum_out(flat, exchange.first, 0);
    };
  }
  const WorkPointer work = backend.allreduce(tensors);
  return [this, work, device] { connections_->Finish(work, device); };
}

void Ranks::Broadcast(const at::Tensor& tensor) {
  std::vector<at::Tensor> tensors = {tensor};
  const at::Device device = tensor.device();
  connections_->Finish(
      connections_->Open(Channel::kGeneral, device).broadcast(tensors), device);
}

Ranks::Wait Ranks::StartGather(const at::Tensor& rows) {
  const at::Device device = rows.device();
  c10d::Backend& backend = connections_->Open(Channel::kGradients, device);
  at::Tensor bytes = rows.view(at::kByte);
  std::vector<WorkPointer> works;
  if (device.is_cpu()) {
    // Gloo's allgather would go through a second copy.
    for (int root = 0; root < size(); ++root) {
      std::vector<at::Tensor> row = {bytes[root]};
      works.push_back(backend.broadcast(row, {.rootRank = root}));
    }
  } else {
    at::Tensor own = bytes[rank()];
    works.push_back(backend._allgather_base(bytes, own));
  }
  return [this, works, device] {
    for (const WorkPointer& work : works) connections_->Finish(work, device);
  };
}

Ranks::Wait Ranks::StartScatter(const at::Tensor& rows,
                                const at::Tensor& received) {
  const at::Device device = rows.device();
  at::Tensor from = rows.view(at::kByte);
  at::Tensor to = received.view(at::kByte);
  std::vector<std::int64_t> even;
  const WorkPointer work = connections_->Open(Channel::kGradients, device)
                               .alltoall_base(to, from, even, even);
  return [this, work, device] { connections_->Finish(work, device); };
}

std::vector<std::int64_t> Ranks::Max(std::vector<std::int64_t> numbers) {
  const auto [all, work] =
      StartExchange(connections_->host(), at::tensor(numbers));
  connections_->Finish(work);
  const auto* const values = all.const_data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < all.numel(); ++i) {
    std::int64_t& number = numbers[i % numbers.size()];
    number = std::max(number, values[i]);
  }
  return numbers;
}

std::string Ranks::Broadcast(std::string bytes) {
  const std::int64_t length =
      Max({is_rank_zero() ? std::ssize(bytes) : 0}).front();
  if (length == 0) return "";
  const at::Tensor message = TensorOf(bytes, length);
  Broadcast(message);
  if (!is_rank_zero()) bytes = BytesOf(message, length);
  return bytes;
}

std::vector<std::string> Ranks::AllGather(std::string_view bytes) {
  return Collect(bytes, /*for_all=*/true);
}

std::vector<std::string> Ranks::Gather(std::string_view bytes) {
  return Collect(bytes, /*for_all=*/false);
}

std::vector<std::string> Ranks::Collect(std::string_view bytes, bool for_all) {
  std::vector<std::int64_t> lengths(size());
  lengths[rank()] = std::ssize(bytes);
  lengths = Max(lengths);
  std::vector<at::Tensor> input = {
      TensorOf(bytes, std::ranges::max(lengths) + 1)};
  std::vector<std::vector<at::Tensor>> outputs;
  if (for_all || is_rank_zero())
    outputs.push_back(
        at::empty({size(), input.front().numel()}, at::kByte).unbind());
  c10d::Backend& host = connections_->host();
  connections_->Finish(for_all ? host.allgather(outputs, input)
                               : host.gather(outputs, input));
  std::vector<std::string> all;
  for (int i = 0; i < size() && !outputs.empty(); ++i)
    all.push_back(BytesOf(outputs.front()[i], lengths[i]));
  return all;
}

absl::Status Ranks::Fail(const absl::Status& error) {
  return connections_->Fail({FailureReport::Kind::kOwnError, error});
}

}  // namespace sconce::internal
