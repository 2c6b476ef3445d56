#ifndef SCONCE_CONFIG_PRINT_H_
#define SCONCE_CONFIG_PRINT_H_

#include <string>

#include "google/protobuf/message.h"

namespace sconce {

// Returns the fields that are set, in text format and in the order of their
// numbers. Equal configs give the same text, which loads back to an equal
// config.
std::string PrintConfig(const google::protobuf::Message& config);

}  // namespace sconce

#endif  // SCONCE_CONFIG_PRINT_H_
