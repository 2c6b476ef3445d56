// Reads the files in which Hugging Face's libraries save a tokenizer. Errors
// are thrown.

#ifndef SCONCE_TRAINER_DATA_TOKENIZER_SAVED_FILES_H_
#define SCONCE_TRAINER_DATA_TOKENIZER_SAVED_FILES_H_

#include <filesystem>
#include <map>
#include <string>

#include "sconce/trainer/data/tokenizer/stages.h"

namespace sconce::internal::tokenizer {

using SavedFiles = std::map<std::string, std::string>;

// `path` is a folder, or a tokenizer.json under any name.
SavedFiles ReadSavedFiles(const std::filesystem::path& path);

// Returns the tokenizer.json, or what it would be for a vocab.txt, with the
// changes that Transformers makes for the other files.
Json DescriptionIn(const SavedFiles& files);

// Adds what the other files say. `tokens` has the added tokens too.
void ReadSettings(const SavedFiles& files, const Vocabulary& tokens,
                  TokenizerSettings& settings);

}  // namespace sconce::internal::tokenizer

#endif  // SCONCE_TRAINER_DATA_TOKENIZER_SAVED_FILES_H_
