// An exported program: its graph, what goes in and out, and its tensors.

#ifndef SCONCE_MODULES_EXPORTED_PROGRAM_H_
#define SCONCE_MODULES_EXPORTED_PROGRAM_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "sconce/base/file_system.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/exported/graph.h"

namespace sconce::internal::exported {

// PyTorch never proves a graph right for the sizes 0 and 1, and so reports 2 as
// the least.
inline constexpr std::int64_t kLeastProven = 2;

struct Dimension {
  // The example's size.
  std::int64_t size = 0;
  bool is_dynamic = false;
  // Dimensions with one symbol are equal. It is empty for a formula, such as
  // twice another.
  std::string symbol;
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

// An input or an output that is a tensor.
struct Port {
  // An argument's name or a result's key, and below that keys and indices,
  // joined by dots.
  std::string name;
  // Its place among the graph's inputs or outputs.
  std::size_t position = 0;
  at::ScalarType dtype = at::kFloat;
  std::vector<Dimension> shape;
};

// A tensor that the Python module held.
struct State {
  enum class Kind : std::uint8_t {
    kParameter,
    kBuffer,
    kTransientBuffer,
    kConstant
  };

  Kind kind = Kind::kParameter;
  std::string name;
  // Its place among the graph's inputs.
  std::size_t position = 0;
  at::Tensor tensor;
  bool requires_grad = false;
  // The graph's output that it takes after each pass, if any.
  std::optional<std::size_t> update;

  bool is_in_state_dict() const {
    return kind == Kind::kParameter || kind == Kind::kBuffer;
  }
};

struct Program {
  Graph graph;
  std::vector<State> state;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // Every submodule's path, in Python's order.
  std::vector<std::string> modules;
  // The example, by the names of `inputs`, if it was asked for.
  TensorDict sample;
};

// Throws unless an input takes a batch of any size.
void CheckBatchIsDynamic(const Port& port);

// Among the floating outputs that are scalars, or those that are not, returns
// `name` if it is there, or else the name of the only one, or nothing.
std::string ChooseOutput(const Program& program, const std::string& name,
                         bool scalar);

// These throw for a file that is not a whole archive of `torch.export.save`.
// They run none of its code.
Program ReadProgram(const ReadableFile& file, bool with_sample = false);
Program ReadProgram(const std::filesystem::path& path,
                    bool with_sample = false);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_PROGRAM_H_
