#ifndef SCONCE_TRAINER_DATA_FILES_VERSION_1_ENCODING_H_
#define SCONCE_TRAINER_DATA_FILES_VERSION_1_ENCODING_H_

#include <string>

#include "sconce/base/byte_source.h"

namespace sconce::internal {

// Returns the encoding in which a run of format version 1 reads a file. That is
// Unicode if the file starts as such, and otherwise `named` or Windows-1252.
// Whoever then reads the file meets any error in it.
std::string EncodingInVersion1(const ByteSource& bytes,
                               const std::string& named);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_FILES_VERSION_1_ENCODING_H_
