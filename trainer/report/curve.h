#ifndef SCONCE_TRAINER_REPORT_CURVE_H_
#define SCONCE_TRAINER_REPORT_CURVE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// A metric over the steps, in bounded memory. Of each stretch of a long one it
// keeps the lowest, the highest and a non-finite value, so no spike is lost.
class Curve {
 public:
  struct Point {
    std::int64_t step = 0;
    double value = 0;
  };

  // Steps must not fall.
  void Add(Point point);

  // In order, with the first and the last.
  std::vector<Point> Points() const;
  const Point& last() const { return last_; }

 private:
  struct Stretch {
    void Add(const Point& point);
    std::vector<Point> Points() const;

    std::optional<Point> lowest;
    std::optional<Point> highest;
    std::optional<Point> not_finite;
  };

  void Halve();

  std::vector<Stretch> stretches_;
  std::int64_t stretch_length_ = 1;
  std::int64_t count_ = 0;
  Point first_;
  Point last_;
};

// All that a run has logged, thinned.
class Curves {
 public:
  void Add(std::int64_t step, const Metrics& line);

  // Adds the lines of the run's metrics.jsonl or metrics.csv, whichever goes
  // further. A run may have neither, and damaged lines are passed over.
  absl::Status Read(FileSystem& files, const std::filesystem::path& run_dir);

  const std::map<std::string, Curve>& by_name() const { return by_name_; }
  // Whether there were too many names to keep.
  bool overflowed() const { return overflowed_; }

 private:
  std::map<std::string, Curve> by_name_;
  std::int64_t last_step_ = -1;
  bool overflowed_ = false;
};

// Whether `name` is the rate, or in one of the splits: "train/", "val/" or
// "test/".
bool IsMainMetric(const std::string& name);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_CURVE_H_
