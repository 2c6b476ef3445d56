// These functions return pieces of a protocol 2 pickle. Each pushes one value.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_WRITER_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sconce/checkpoint/formats/torch/pickle_opcodes.h"

namespace sconce {

// Returns the instruction's one byte.
inline std::string Op(PickleOpcode opcode) {
  return {static_cast<char>(opcode)};
}

std::string PickleInteger(std::int64_t value);
std::string PickleString(std::string_view text);
std::string PickleGlobal(std::string_view module, std::string_view name);
// `items` and `arguments` are pieces, one after another.
std::string PickleTuple(std::string_view items);
std::string PickleIntegers(std::span<const std::int64_t> values);
// `items` are keys and values in turn.
std::string PickleDict(std::string_view items);
std::string PickleOrderedDict(std::string_view items);
std::string PickleCall(std::string_view module, std::string_view name,
                       std::string_view arguments);

// Returns a whole pickle of one value.
std::string WholePickle(std::string_view value);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_WRITER_H_
