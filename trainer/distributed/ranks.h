#ifndef SCONCE_TRAINER_DISTRIBUTED_RANKS_H_
#define SCONCE_TRAINER_DISTRIBUTED_RANKS_H_

#include <ATen/core/Tensor.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sconce/trainer/plugin.h"

namespace sconce::internal {

// Passes messages among the processes of one run. Every rank must
// make the same calls in the same order. If one has died, failed or hung, a
// call throws a StatusError that names it.
class Ranks {
 public:
  // Returns once all have come.
  Ranks(const RankPlace& place, std::chrono::milliseconds timeout);
  ~Ranks();

  int rank() const { return place_.rank; }
  int size() const { return place_.size; }
  bool is_rank_zero() const { return place_.rank == 0; }

  // Each has an order of its own, since ranks finish their gradients at
  // different points among other messages.
  enum class Channel : std::uint8_t { kGeneral, kGradients };

  // A channel's first use on a device waits for all ranks, unless this has.
  void Open(Channel channel, at::Device device);

  // Tensors are contiguous, and change in place. Call the result before using
  // one; for a GPU that orders its stream, and does not wait.
  using Wait = std::function<void()>;
  [[nodiscard]] Wait StartSum(const at::Tensor& tensor,
                              Channel channel = Channel::kGeneral);
  // Gives every rank rank 0's values.
  void Broadcast(const at::Tensor& tensor);

  // Both take a matrix with a row for each rank. The first gives each row the
  // values that its rank has in it. The second sends each row to its rank, and
  // puts what the ranks sent in `received`.
  [[nodiscard]] Wait StartGather(const at::Tensor& rows);
  [[nodiscard]] Wait StartScatter(const at::Tensor& rows,
                                  const at::Tensor& received);

  // Returns the largest of each number among the ranks.
  std::vector<std::int64_t> Max(std::vector<std::int64_t> numbers);

  // Returns rank 0's bytes.
  std::string Broadcast(std::string bytes);
  // Both return each rank's bytes. Gather returns none to other ranks than 0.
  std::vector<std::string> AllGather(std::string_view bytes);
  std::vector<std::string> Gather(std::string_view bytes);

  // Call it with the error that ends this rank's run. It tells the others, and
  // returns the job's first cause, as DiagnoseFailure does.
  absl::Status Fail(const absl::Status& error);

 private:
  class Connections;

  std::vector<std::string> Collect(std::string_view bytes, bool for_all);

  RankPlace place_;
  std::unique_ptr<Connections> connections_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_RANKS_H_
