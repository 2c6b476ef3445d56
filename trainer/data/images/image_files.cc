#include "sconce/trainer/data/images/image_files.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "sconce/base/files.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/files/mapped_file.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/images/decoder.h"

namespace sconce::internal {
namespace {

constexpr std::uint64_t kMostFileBytes = std::uint64_t{1} << 30;
constexpr std::int64_t kMostSkippedNamed = 20;
constexpr std::int64_t kLargestOwnSide = 256;

std::uint64_t KeyOfBytes(std::string_view bytes) {
  constexpr std::size_t kMostWhole = 64 << 10;
  constexpr std::size_t kPiece = 4 << 10;
  if (bytes.size() <= kMostWhole) return Hash(bytes);
  std::uint64_t key = bytes.size();
  for (const std::size_t start :
       {std::size_t{0}, bytes.size() / 2, bytes.size() - kPiece})
    key = Hash(bytes.substr(start, kPiece), key);
  return key;
}

// A file that was cut short lacks its format's last bytes.
bool LacksItsEnd(std::string_view bytes) {
  return (bytes.starts_with("\xff\xd8") && !bytes.ends_with("\xff\xd9")) ||
         (bytes.starts_with("\x89PNG") &&
          !bytes.ends_with("IEND\xae\x42\x60\x82"));
}

absl::Status WithRemedy(const absl::Status& status) {
  // Such a file is sound, and the error has its own advice.
  if (absl::IsOutOfRange(status))
    return absl::InvalidArgumentError(status.message());
  return {status.code(), std::string(status.message()) +
                             "; skip_corrupt leaves such files out"};
}

}  // namespace

// Reading costs less than mapping when all of a small file is needed.
absl::StatusOr<std::string> ReadImageFile(const std::string& path) {
  return ReadFile(LocalFileSystem(), path, kMostFileBytes);
}

absl::Status ImageSurvey::Inspect(const std::string& path, Facts& facts) {
  constexpr std::uint64_t kMostBytesDecoded = 32 << 20;
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  facts.key = KeyOfBytes(file->bytes());
  if (file->size() > kMostFileBytes) return ReadImageFile(path).status();
  const auto inspect = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Decoder decoder,
                          Decoder::Open(file->bytes(), config_.max_pixels()));
    facts.shape = decoder.shape();
    if (decoder.has_16_bits() && !config_.has_bit_depth()) {
      ABSL_ASSIGN_OR_RETURN(facts.bit_depth, std::move(decoder).ReadBitDepth());
      return absl::OkStatus();
    }
    const std::uint64_t seen = bytes_seen_ += file->size();
    if (config_.skip_corrupt() || seen <= kMostBytesDecoded ||
        LacksItsEnd(file->bytes())) {
      return std::move(decoder).Read(facts.shape.whole(), false).status();
    }
    return absl::OkStatus();
  };
  return WithContext(inspect(), path);
}

absl::Status ImageSurvey::Add(std::vector<std::string>& paths) {
  std::vector<absl::Status> results(paths.size());
  std::vector<Facts> facts(paths.size());
  at::parallel_for(0, std::ssize(paths), 16,
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) {
                       results[i] = Inspect(paths[i], facts[i]);
                     }
                   });
  seen_ += std::ssize(paths);
  std::vector<std::string> sound;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    files_[paths[i]] = facts[i];
    if (!results[i].ok()) {
      if (!config_.skip_corrupt()) return WithRemedy(results[i]);
      if (++skipped_ <= kMostSkippedNamed) {
        LOG(WARNING) << "Skipped " << results[i].message();
      }
      continue;
    }
    const ImageShape& shape = facts[i].shape;
    if (!first_.has_value()) first_ = shape;
    all_grey_ = all_grey_ && shape.grey;
    same_size_ = same_size_ && shape.width == first_->width &&
                 shape.height == first_->height;
    bit_depth_ = std::max(bit_depth_, facts[i].bit_depth);
    sound.push_back(paths[i]);
  }
  const auto is_deep = [&](const Facts& one) {
    return one.bit_depth + 4 > bit_depth_;
  };
  const auto deep = std::ranges::find_if(facts, is_deep);
  if (deep != facts.end() && std::ranges::all_of(facts, &Facts::bit_depth) &&
      std::ranges::count_if(facts, is_deep) * 20 <= std::ssize(facts)) {
    LOG(WARNING)
        << paths[deep - facts.begin()] << ": is one of few images that use "
        << bit_depth_
        << " bits, which makes the rest dark; mend its brightest pixels";
  }
  paths = std::move(sound);
  return absl::OkStatus();
}

ImagesConfig ImageSurvey::WithBitDepth() const {
  ImagesConfig config = config_;
  // Sensors have even depths, whose range a few images may not fill.
  if (bit_depth_ > 0) config.set_bit_depth(bit_depth_ + bit_depth_ % 2);
  return config;
}

void ImageSurvey::WarnOfSkipped() const {
  if (skipped_ == 0) return;
  LOG(WARNING) << "Skipped " << skipped_ << " of " << seen_
               << " images as corrupt";
}

std::vector<std::int64_t> ImageSurvey::SuitableShape(std::int64_t side) const {
  const std::int64_t channels = all_grey_ ? 1 : 3;
  if (first_.has_value() && same_size_ &&
      std::max(first_->width, first_->height) <= kLargestOwnSide) {
    return {channels, first_->height, first_->width};
  }
  return {channels, side, side};
}

void ForEachFile(
    const std::vector<std::string>& paths, const BatchRequest& request,
    absl::FunctionRef<absl::Status(std::int64_t, std::string_view, SplitMix*)>
        use) {
  const auto indices = request.indices.accessor<const std::int64_t, 1>();
  const auto load = [&](std::int64_t i) -> absl::Status {
    const std::string& path = paths.at(indices[i]);
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadImageFile(path));
    SplitMix random(request.seed, request.epoch, indices[i]);
    return WithContext(use(i, bytes, request.training ? &random : nullptr),
                       path);
  };
  // A prefetcher's worker has one thread; evaluation may have several.
  std::vector<absl::Status> results(indices.size(0));
  at::parallel_for(0, indices.size(0), 1,
                   [&](std::int64_t begin, std::int64_t end) {
                     for (std::int64_t i = begin; i < end; ++i) {
                       results[i] = load(i);
                     }
                   });
  for (const absl::Status& result : results) {
    if (!result.ok()) throw StatusError(WithRemedy(result));
  }
}

TensorDict ImageFiles::Gather(const BatchRequest& request) {
  std::vector<std::int64_t> shape = transform_.shape();
  shape.insert(shape.begin(), request.indices.size(0));
  at::Tensor batch = at::empty(shape, at::kFloat);
  float* const values = batch.mutable_data_ptr<float>();
  ForEachFile(paths_, request,
              [&](std::int64_t i, std::string_view bytes, SplitMix* random) {
                return transform_.Apply(bytes, random,
                                        values + i * batch.stride(0));
              });
  return {{"input", batch}};
}

std::string ImageFiles::SampleName(std::int64_t index) const {
  const std::filesystem::path path = paths_.at(index);
  return path == root_ ? path.filename() : path.lexically_relative(root_);
}

}  // namespace sconce::internal
