#include "sconce/tools/train_cli/program.h"

int main(int argc, char** argv) {
  return sconce::train_cli::RunProgram(argc, argv, {});
}
