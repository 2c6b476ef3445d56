// The forward pass and the input's gradient have one form: each target pixel
// sums, over the kernel's taps that reach a source pixel, that pixel's channels
// times the tap's matrix. Pixels with the same taps are tiled together.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/image/method.h"
#include "sconce/modules/kernels/image/tile.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"

namespace sconce::internal::kernels {
namespace {

// A panel of this many rows takes a quarter of a second-level cache.
constexpr std::int64_t kMostDepth = 1024;

struct Place {
  std::int64_t source = 0;
  std::int64_t target = 0;
};

// Along one axis, tap t takes a place's target from its source plus shifts[t].
struct Reach {
  Reach(const Axis& axis, bool backward)
      : sources(backward ? axis.outputs() : axis.size),
        targets(backward ? axis.size : axis.outputs()) {
    for (std::int64_t tap = 0; tap < axis.kernel; ++tap)
      shifts.push_back(backward ? -(tap / axis.stride) : tap);
    std::vector<std::int64_t> taps;
    for (std::int64_t target = 0; target < targets; ++target) {
      const std::int64_t padded = target + axis.padding;
      const std::int64_t source =
          backward ? padded / axis.stride : axis.Start(target);
      taps.clear();
      for (std::int64_t tap = backward ? padded % axis.stride : 0;
           tap < axis.kernel; tap += backward ? axis.stride : 1) {
        const std::int64_t reached = source + shifts[tap];
        if (reached >= 0 && reached < sources) taps.push_back(tap);
      }
      places_by_taps[taps].push_back({source, target});
    }
  }

  std::int64_t sources;
  std::int64_t targets;
  std::vector<std::int64_t> shifts;
  std::map<std::vector<std::int64_t>, std::vector<Place>> places_by_taps;
};

// The pixels that have the same taps.
struct Group {
  // Of the depth, which counts taps and within them source channels.
  std::vector<Range> segments;
  std::vector<Place> pixels;
  std::int64_t cost_of_tile = 0;
};

struct Operands {
  const float* source = nullptr;
  std::int64_t source_channels = 0;
  // The first tap's, from source channels to target channels.
  Matrix weight;
  const float* bias = nullptr;
  float* target = nullptr;
  std::int64_t target_channels = 0;
};

Range Overlap(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

class Pass {
 public:
  Pass(const Geometry& geometry, const Operands& operands, bool backward)
      : geometry_(geometry),
        operands_(operands),
        rows_(geometry.rows, backward),
        columns_(geometry.columns, backward),
        is_tap_used_(geometry.rows.kernel * geometry.columns.kernel) {
    const std::int64_t channels = operands.source_channels;
    offsets_.resize(is_tap_used_.size() * channels);
    auto next = offsets_.begin();
    for (const std::int64_t down : rows_.shifts) {
      for (const std::int64_t across : columns_.shifts) {
        std::iota(next, next + channels,
                  (down * columns_.sources + across) * channels);
        next += channels;
      }
    }
    for (const auto& [row_taps, rows] : rows_.places_by_taps) {
      for (const auto& [column_taps, columns] : columns_.places_by_taps)
        AddGroup(SegmentsOf(row_taps, column_taps), PixelsOf(rows, columns));
    }
  }

  // The tasks share the panels' tiles by their cost, in the order of panels, so
  // that a large weight is packed only once.
  void Run() const {
    const std::int64_t width = Tile::MostColumns();
    const std::int64_t channels = operands_.target_channels;
    const int tasks =
        TasksFor(geometry_.multiplications(), kConvolutionPerThread);
    RunTasks(tasks, [&](int task) {
      const Range share = ShareOf(cost_ * channels, task, tasks);
      for (std::int64_t first = 0; first < channels; first += width) {
        const Range panel = {first, std::min(first + width, channels)};
        const auto cost_at = [&](std::int64_t point) {
          return std::clamp<std::int64_t>(
              (point - cost_ * first) / panel.size(), 0, cost_);
        };
        const Range costs = {cost_at(share.begin), cost_at(share.end)};
        if (costs.size() > 0) RunPanel(panel, costs);
      }
    });
  }

 private:
  std::vector<Range> SegmentsOf(std::span<const std::int64_t> row_taps,
                                std::span<const std::int64_t> column_taps) {
    const std::int64_t channels = operands_.source_channels;
    std::vector<Range> segments;
    for (const std::int64_t row : row_taps) {
      for (const std::int64_t column : column_taps) {
        const std::int64_t tap = row * geometry_.columns.kernel + column;
        is_tap_used_[tap] = true;
        if (segments.empty() || segments.back().end != tap * channels)
          segments.push_back({tap * channels, tap * channels});
        segments.back().end += channels;
      }
    }
    return segments;
  }

  std::vector<Place> PixelsOf(std::span<const Place> rows,
                              std::span<const Place> columns) const {
    std::vector<Place> pixels;
    pixels.reserve(geometry_.images * rows.size() * columns.size());
    for (std::int64_t image = 0; image < geometry_.images; ++image) {
      for (const Place& row : rows) {
        const Place start = {
            (image * rows_.sources + row.source) * columns_.sources,
            (image * rows_.targets + row.target) * columns_.targets};
        for (const Place& column : columns) {
          pixels.push_back(
              {(start.source + column.source) * operands_.source_channels,
               (start.target + column.target) * operands_.target_channels});
        }
      }
    }
    return pixels;
  }

  void AddGroup(std::vector<Range> segments, std::vector<Place> pixels) {
    constexpr std::int64_t kCostOfStores = 8;
    std::int64_t cost = kCostOfStores;
    for (const Range& segment : segments) cost += segment.size();
    cost_ += cost * PartsOf(std::ssize(pixels), Tile::kMostRows);
    groups_.push_back({std::move(segments), std::move(pixels), cost});
  }

  void RunPanel(Range panel, Range costs) const {
    const std::int64_t depth = std::ssize(offsets_);
    const std::int64_t step =
        RoundUp(PartsOf(depth, PartsOf(depth, kMostDepth)), 16);
    std::vector<Range> segments;
    for (std::int64_t first = 0; first < depth; first += step) {
      const Range slab = {first, std::min(first + step, depth)};
      Tile tile = {.columns = panel.size(),
                   .offsets = offsets_.data() + first,
                   .panel = Pack(panel, slab),
                   .accumulate = first > 0};
      if (operands_.bias != nullptr) tile.bias = operands_.bias + panel.begin;
      std::int64_t cost = 0;
      for (const Group& group : groups_) {
        segments.clear();
        for (const Range& segment : group.segments) {
          const Range part = Overlap(segment, slab);
          if (part.size() > 0)
            segments.push_back({part.begin - first, part.end - first});
        }
        tile.segments = segments;
        if (first == 0 || !segments.empty())
          RunGroup(group, {costs.begin - cost, costs.end - cost}, panel, tile);
        cost += group.cost_of_tile *
                PartsOf(std::ssize(group.pixels), Tile::kMostRows);
      }
    }
  }

  // Computes those of the group's tiles that start within `costs`.
  void RunGroup(const Group& group, Range costs, Range panel,
                Tile& tile) const {
    const auto pixel_at = [&](std::int64_t cost) {
      return std::clamp<std::int64_t>(
          PartsOf(cost, group.cost_of_tile) * Tile::kMostRows, 0,
          std::ssize(group.pixels));
    };
    const std::int64_t end = pixel_at(costs.end);
    for (std::int64_t i = pixel_at(costs.begin); i < end; i += tile.rows) {
      tile.rows = std::min<std::int64_t>(Tile::kMostRows, end - i);
      for (std::int64_t row = 0; row < tile.rows; ++row) {
        const Place& pixel = group.pixels[i + row];
        tile.sources[row] = operands_.source + pixel.source;
        tile.targets[row] = operands_.target + pixel.target + panel.begin;
      }
      Compute(tile);
    }
  }

  const float* Pack(Range panel, Range slab) const {
    thread_local Scratch scratch;
    const std::int64_t channels = operands_.source_channels;
    const std::int64_t stride = WholeVectors(panel.size());
    float* const packed = scratch.Floats(slab.size() * stride);
    // Stale bytes could be denormal numbers, which are slow.
    if (stride != panel.size()) std::fill_n(packed, slab.size() * stride, 0.0f);
    for (std::int64_t tap = slab.begin / channels; tap * channels < slab.end;
         ++tap) {
      if (!is_tap_used_[tap]) continue;
      const Range part = Overlap({tap * channels, (tap + 1) * channels}, slab);
      Matrix from =
          operands_.weight.From(part.begin - tap * channels, panel.begin);
      from.data += tap * geometry_.inputs;
      CopyMatrix(from, part.size(), panel.size(),
                 packed + (part.begin - slab.begin) * stride, stride);
    }
    return packed;
  }

  Geometry geometry_;
  Operands operands_;
  Reach rows_;
  Reach columns_;
  std::vector<bool> is_tap_used_;
  // From a pixel's source, for each step of the depth.
  std::vector<std::int32_t> offsets_;
  std::vector<Group> groups_;
  // Of all of a panel's tiles.
  std::int64_t cost_ = 0;
};

void Convolve(const Geometry& geometry, const float* input, const float* weight,
              const float* bias, float* result) {
  Pass(geometry,
       {.source = input,
        .source_channels = geometry.inputs,
        .weight = {weight, 1, geometry.depth()},
        .bias = bias,
        .target = result,
        .target_channels = geometry.outputs},
       /*backward=*/false)
      .Run();
}

void InputGradient(const Geometry& geometry, const float* gradient,
                   const float* weight, float* result) {
  Pass(geometry,
       {.source = gradient,
        .source_channels = geometry.outputs,
        .weight = {weight, geometry.depth(), 1},
        .target = result,
        .target_channels = geometry.inputs},
       /*backward=*/true)
      .Run();
}

}  // namespace

const Method kDirect = {Convolve, InputGradient, DirectWeightGradient};

}  // namespace sconce::internal::kernels
