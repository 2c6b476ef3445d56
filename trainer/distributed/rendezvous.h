#ifndef SCONCE_TRAINER_DISTRIBUTED_RENDEZVOUS_H_
#define SCONCE_TRAINER_DISTRIBUTED_RENDEZVOUS_H_

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "sconce/trainer/plugin.h"

namespace sconce::internal {

struct Meeting {
  // Shared by all ranks, and with no key of an earlier attempt.
  c10::intrusive_ptr<c10d::Store> store;
  // Where the others can reach this rank.
  std::string address;
  // Whether all are on one machine, by the launcher's count or because they
  // meet at a loopback address. They must then listen nowhere else.
  bool on_loopback = false;
};

// Returns once this rank and rank 0 have found each other. Throws, naming who
// is missing, after `timeout`.
Meeting Meet(const RankPlace& place, std::chrono::milliseconds timeout);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_RENDEZVOUS_H_
