#include "sconce/trainer/distributed/failure_diagnosis.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"

namespace sconce::internal {
namespace {

using Kind = FailureReport::Kind;
// By rank: a Kind, and then the message.
using Reports = std::map<int, std::string>;

constexpr char kFailureKey[] = "failure";
constexpr char kTimeoutCause[] =
    " did not answer within trainer.rank_timeout_seconds";

// Unlike std::async's, the result can be dropped without waiting for it.
template <typename Work>
auto InBackground(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

Reports::const_iterator FirstOf(const Reports& reports, Kind kind) {
  return std::ranges::find_if(reports, [kind](const auto& report) {
    return report.second.front() == static_cast<char>(kind);
  });
}

// A rank with an error of its own waits only to see whether all have it.
Reports Hear(c10d::Store& store, const RankPlace& place,
             const FailureReport& own) {
  const bool is_witness = own.kind != Kind::kOwnError;
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::milliseconds(is_witness ? 2000 : 300);
  const auto key = [](int rank) { return absl::StrCat("failure/", rank); };
  Reports reports = {{place.rank, static_cast<char>(own.kind) +
                                      std::string(own.error.message())}};
  store.set(key(place.rank), reports.at(place.rank));
  store.set(kFailureKey, "begun");
  while (true) {
    for (int rank = 0; rank < place.size; ++rank) {
      if (!reports.contains(rank) && store.check({key(rank)}))
        reports[rank] = store.get_to_str(key(rank));
    }
    if (std::cmp_equal(reports.size(), place.size) ||
        (is_witness && FirstOf(reports, Kind::kOwnError) != reports.end()) ||
        std::chrono::steady_clock::now() > deadline) {
      return reports;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

absl::Status OwnError(const Reports& reports, const RankPlace& place,
                      const absl::Status& error) {
  const auto same = [&](const auto& report) {
    return report.second == reports.at(place.rank);
  };
  const absl::Status named =
      std::ranges::count_if(reports, same) == place.size
          ? error
          : WithContext(error, absl::StrCat("rank ", place.rank));
  return std::ranges::find_if(reports, same)->first == place.rank
             ? named
             : absl::CancelledError(named.message());
}

absl::Status Verdict(const Reports& reports, const RankPlace& place,
                     const FailureReport& own) {
  if (own.kind == Kind::kOwnError) return OwnError(reports, place, own.error);
  if (const auto first = FirstOf(reports, Kind::kOwnError);
      first != reports.end()) {
    return absl::CancelledError(
        absl::StrCat("rank ", first->first, ": ", first->second.substr(1)));
  }
  std::vector<int> silent;
  for (int rank = 0; rank < place.size; ++rank) {
    if (!reports.contains(rank)) silent.push_back(rank);
  }
  const bool timed_out = FirstOf(reports, Kind::kTimeout) != reports.end();
  const std::string cause =
      silent.empty()
          ? absl::StrCat(
                "the ranks lost each other, or took different paths "
                "through a step: ",
                own.error.message())
          : absl::StrCat(silent.size() == 1 ? "rank " : "one of the ranks ",
                         absl::StrJoin(silent, ", "),
                         timed_out ? kTimeoutCause : " has died");
  return reports.begin()->first == place.rank ? absl::UnavailableError(cause)
                                              : absl::CancelledError(cause);
}

absl::Status WithoutTheStore(const RankPlace& place, const FailureReport& own) {
  if (own.kind == Kind::kOwnError)
    return WithContext(own.error, absl::StrCat("rank ", place.rank));
  const bool was_rank_zeros = place.store_file.empty() && place.rank != 0 &&
                              !place.launcher_hosts_store;
  return absl::UnavailableError(
      absl::StrCat(was_rank_zeros ? "rank 0" : "another rank",
                   own.kind == Kind::kTimeout ? kTimeoutCause : " has ended"));
}

}  // namespace

absl::Status DiagnoseFailure(const c10::intrusive_ptr<c10d::Store>& store,
                             const RankPlace& place, const FailureReport& own) {
  auto heard = InBackground([store, place, own] {
    return CatchAsStatus(
        [&]() -> absl::StatusOr<Reports> { return Hear(*store, place, own); });
  });
  if (heard.wait_for(std::chrono::seconds(4)) == std::future_status::ready) {
    const absl::StatusOr<Reports> reports = heard.get();
    if (reports.ok()) return Verdict(*reports, place, own);
  }
  return WithoutTheStore(place, own);
}

bool FailureWatch::HasBegun(const c10::intrusive_ptr<c10d::Store>& store) {
  if (answer_.valid()) {
    if (answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return false;
    if (answer_.get()) return true;
  }
  answer_ = InBackground([store] {
    bool begun = false;
    // A launcher's store may go while the ranks are well.
    CatchAsStatus([&] { begun = store->check({kFailureKey}); }).IgnoreError();
    return begun;
  });
  return false;
}

}  // namespace sconce::internal
