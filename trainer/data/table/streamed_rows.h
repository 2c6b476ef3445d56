#ifndef SCONCE_TRAINER_DATA_TABLE_STREAMED_ROWS_H_
#define SCONCE_TRAINER_DATA_TABLE_STREAMED_ROWS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/loader/own_order.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/read/cells.h"

namespace sconce::internal {

// One split of a table that streams from disk, in blocks of 64 KiB. An epoch
// takes the blocks in a random order, a window of them at a time, and shuffles
// the rows of each window. Stored runs rely on that order.
class StreamedRows : public Dataset,
                     public OwnOrder,
                     public IdentifiedSamples,
                     public NamedSamples {
 public:
  static constexpr std::int64_t kWindowBlocks = 1024;

  // `splits` holds the Split of each of the encoder's rows.
  StreamedRows(std::shared_ptr<const TableEncoder> encoder,
               std::shared_ptr<const Cells> splits, Split split,
               DataContent content, std::int64_t window_blocks = kWindowBlocks);

  std::int64_t size() const override { return starts_.back(); }
  TensorDict Gather(const BatchRequest& request) override;
  at::Tensor SamplesAt(const at::Tensor& positions, std::uint64_t seed,
                       std::int64_t epoch) override;
  SampleIdentities Identify(const SplitBy& /*by*/) override {
    return {.content = content_};
  }
  std::string SampleName(std::int64_t index) const override;

 private:
  // The order of one epoch, with one of its windows worked out.
  struct Order {
    std::uint64_t seed = 0;
    std::int64_t epoch = -1;
    at::Tensor blocks;
    // The position of each window's first row, and then the size.
    std::vector<std::int64_t> window_starts;
    std::int64_t window = -1;
    std::vector<std::int64_t> samples;
  };

  const float* RowOf(std::int64_t sample);
  std::vector<float> ReadBlock(std::int64_t block) const;
  void StartEpoch(std::uint64_t seed, std::int64_t epoch);
  void StartWindow(std::int64_t window);
  std::int64_t WindowSize() const;

  std::shared_ptr<const TableEncoder> encoder_;
  std::shared_ptr<const Cells> splits_;
  Split split_;
  DataContent content_;
  std::int64_t window_blocks_;
  std::int64_t block_rows_;
  // The first sample of each block, and then the size.
  std::vector<std::int64_t> starts_;
  Order order_;
  // The rows of this split in the blocks that were read last, oldest first.
  absl::flat_hash_map<std::int64_t, std::vector<float>> cache_;
  std::deque<std::int64_t> cached_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_STREAMED_ROWS_H_
