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
  // Where the others can reach this rank: loopback, if all are on one machine.
  std::string address;
};

// Returns once this rank and rank 0 have found each other. Throws, naming who
// is missing, after `timeout`.
Meeting Meet(const RankPlace& place, std::chrono::milliseconds timeout);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_RENDEZVOUS_H_
