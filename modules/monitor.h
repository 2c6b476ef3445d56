#ifndef SCONCE_MODULES_MONITOR_H_
#define SCONCE_MODULES_MONITOR_H_

#include <torch/nn/module.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/modules/tap.h"

namespace sconce {

// Keeps a tap attached until it is removed or destroyed.
class [[nodiscard]] TapHandle {
 public:
  TapHandle() = default;
  TapHandle(TapHandle&& other) noexcept = default;
  TapHandle& operator=(TapHandle&& other) noexcept;
  ~TapHandle() { Remove(); }

  void Remove();

 private:
  friend class Monitor;

  std::shared_ptr<const Tap> tap_;
  std::vector<std::shared_ptr<TapPoint>> points_;
};

// Attaches taps by name: to callables that it wrapped, and to what modules
// under its root added with AddChild or Wrap.
class Monitor {
 public:
  // `root` may be null, and otherwise must outlive the monitor.
  explicit Monitor(torch::nn::Module* root = nullptr) : root_(root) {}

  // The point of that name, made on first use.
  std::shared_ptr<TapPoint> Point(const std::string& name);

  // Returns `function` with results that can be tapped under `name`.
  template <typename Function>
  auto Wrap(const std::string& name, Function function) {
    return PassThrough(Point(name), std::move(function));
  }

  // Attaches `tap` to each point whose name matches `pattern` (see find.h).
  // With none, fails and lists the names. A tap on a child survives its
  // replacement.
  absl::StatusOr<TapHandle> AddTap(std::string_view pattern, Tap tap);

 private:
  // A module's path may equal a wrapped callable's name.
  using Points = std::multimap<std::string, std::shared_ptr<TapPoint>>;

  Points AllPoints() const;

  torch::nn::Module* root_;
  std::map<std::string, std::shared_ptr<TapPoint>> own_points_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_MONITOR_H_
