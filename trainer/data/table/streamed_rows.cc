#include "sconce/trainer/data/table/streamed_rows.h"

#include <algorithm>
#include <span>
#include <utility>

#include "sconce/trainer/data/permutation.h"
#include "sconce/trainer/data/split_mix.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kBlockCells = 1 << 14;

// Returns the last index whose start is at most `position`.
std::int64_t PartAt(const std::vector<std::int64_t>& starts,
                    std::int64_t position) {
  TORCH_CHECK(position >= 0 && position < starts.back(),
              "the table has no row ", position);
  return std::ranges::upper_bound(starts, position) - starts.begin() - 1;
}

}  // namespace

StreamedRows::StreamedRows(std::shared_ptr<const TableEncoder> encoder,
                           std::shared_ptr<const Cells> splits, Split split,
                           DataContent content, std::int64_t window_blocks)
    : encoder_(std::move(encoder)),
      splits_(std::move(splits)),
      split_(split),
      content_(std::move(content)),
      window_blocks_(window_blocks),
      // The width of a row differs between a run's first reading and later
      // ones.
      block_rows_(
          std::max<std::int64_t>(kBlockCells / encoder_->used_columns(), 1)),
      starts_({0}) {
  std::vector<float> marks;
  for (std::int64_t first = 0; first < splits_->rows(); first += block_rows_) {
    marks.resize(std::min(block_rows_, splits_->rows() - first));
    splits_->CopyRows(first, std::ssize(marks), marks.data());
    starts_.push_back(starts_.back() +
                      std::ranges::count(marks, static_cast<float>(split_)));
  }
}

TensorDict StreamedRows::Gather(const BatchRequest& request) {
  const auto samples = request.indices.accessor<const std::int64_t, 1>();
  return encoder_->Encode(samples.size(0),
                          [&](std::int64_t i) { return RowOf(samples[i]); });
}

std::string StreamedRows::SampleName(std::int64_t index) const {
  const std::int64_t block = PartAt(starts_, index);
  std::int64_t row = block * block_rows_;
  for (std::int64_t sample = starts_[block];; ++row) {
    if (*splits_->row(row) == static_cast<float>(split_) && sample++ == index)
      return encoder_->NameOf(row);
  }
}

const float* StreamedRows::RowOf(std::int64_t sample) {
  const std::int64_t block = PartAt(starts_, sample);
  auto found = cache_.find(block);
  if (found == cache_.end()) {
    // Rows that are not shuffled are read in order.
    if (std::ssize(cached_) >= (order_.epoch < 0 ? 1 : window_blocks_)) {
      cache_.erase(cached_.front());
      cached_.pop_front();
    }
    found = cache_.emplace(block, ReadBlock(block)).first;
    cached_.push_back(block);
  }
  return &found->second[(sample - starts_[block]) * encoder_->cells().width()];
}

std::vector<float> StreamedRows::ReadBlock(std::int64_t block) const {
  const Cells& cells = encoder_->cells();
  const std::size_t width = cells.width();
  const std::int64_t first = block * block_rows_;
  std::vector<float> marks(std::min(block_rows_, cells.rows() - first));
  std::vector<float> rows(marks.size() * width);
  splits_->CopyRows(first, std::ssize(marks), marks.data());
  cells.CopyRows(first, std::ssize(marks), rows.data());
  std::vector<float> own;
  own.reserve((starts_[block + 1] - starts_[block]) * width);
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const auto row = std::span(rows).subspan(i * width, width);
    if (marks[i] == static_cast<float>(split_))
      own.insert(own.end(), row.begin(), row.end());
  }
  return own;
}

at::Tensor StreamedRows::SamplesAt(const at::Tensor& positions,
                                   std::uint64_t seed, std::int64_t epoch) {
  if (order_.epoch != epoch || order_.seed != seed) StartEpoch(seed, epoch);
  at::Tensor samples = positions.clone(at::MemoryFormat::Contiguous);
  for (std::int64_t& item :
       std::span(samples.mutable_data_ptr<std::int64_t>(), samples.numel())) {
    const std::int64_t window = PartAt(order_.window_starts, item);
    if (window != order_.window) StartWindow(window);
    item = order_.samples[item - order_.window_starts[window]];
  }
  return samples;
}

void StreamedRows::StartEpoch(std::uint64_t seed, std::int64_t epoch) {
  const std::int64_t count = std::ssize(starts_) - 1;
  order_ = {
      .seed = seed, .epoch = epoch, .blocks = Permutation(count, seed, epoch)};
  const std::int64_t* const blocks =
      order_.blocks.const_data_ptr<std::int64_t>();
  std::int64_t position = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i % WindowSize() == 0) order_.window_starts.push_back(position);
    position += starts_[blocks[i] + 1] - starts_[blocks[i]];
  }
  order_.window_starts.push_back(position);
}

void StreamedRows::StartWindow(std::int64_t window) {
  order_.window = window;
  std::vector<std::int64_t>& samples = order_.samples;
  samples.clear();
  samples.reserve(order_.window_starts[window + 1] -
                  order_.window_starts[window]);
  const at::Tensor blocks = order_.blocks.slice(0, window * WindowSize(),
                                                (window + 1) * WindowSize());
  for (const std::int64_t block :
       std::span(blocks.const_data_ptr<std::int64_t>(), blocks.numel())) {
    for (std::int64_t i = starts_[block]; i < starts_[block + 1]; ++i)
      samples.push_back(i);
  }
  SplitMix random(order_.seed, order_.epoch, window);
  for (std::size_t count = samples.size(); count > 1; --count)
    std::swap(samples[count - 1], samples[random.Below(count)]);
}

// Windows are about equal, since a last one of a few blocks would mix badly.
std::int64_t StreamedRows::WindowSize() const {
  const std::int64_t blocks = std::ssize(starts_) - 1;
  const std::int64_t windows = (blocks + window_blocks_ - 1) / window_blocks_;
  return (blocks + windows - 1) / windows;
}

}  // namespace sconce::internal
